import pytest

from needleroute.policy.destructive import looks_destructive, looks_read_only


def schema(**properties):
    return {"type": "object", "properties": properties}


@pytest.mark.parametrize(
    ("name", "description"),
    [
        ("deleteBranch", ""),
        ("deletebranch", ""),
        ("search_index_delete", ""),
        ("find_and_replace", "Find text and change it."),
        ("acme-drop-table", ""),
        ("write_file", ""),
        ("send_ETH", ""),
        ("place_order", ""),
        ("refund_payment", "Return the money to a customer."),
        ("run_shell_command", ""),
        ("execute", ""),
        ("tidy", "Removes old snapshots."),
        ("tidy", "Keeps the cache small. Deletes stale entries."),
        ("save", "Save a note, overwriting any with the same title."),
        ("finalize", "Close the books. This cannot be undone."),
        ("manage_users", "Create, update or delete users."),
        ("qingli", "删除所有文件"),
    ],
)
def test_destructive_tools_are_caught(name, description):
    assert looks_destructive(name, description, schema())


@pytest.mark.parametrize(
    ("name", "description"),
    [
        ("get_delete_status", "Get the state of a delete job."),
        ("list_deleted_items", "List items that were permanently deleted."),
        ("transfers_list", ""),
        ("trades_by_wallet", "Get the latest trades of a wallet."),
        ("create_note", "Create a note. It never overwrites an existing one."),
        ("update_issue", "Update an issue's title."),
        ("browser_drag", "Perform drag and drop."),
        ("run_tests", "Run the test suite."),
        ("dropbox_upload", "Upload to Dropbox."),
    ],
)
def test_harmless_mentions_are_not(name, description):
    assert not looks_destructive(name, description, schema())


def test_parameters_can_give_a_tool_away():
    assert looks_destructive("labels", "", schema(action={"enum": ["add", "remove"]}))
    assert not looks_destructive("labels", "", schema(action={"enum": ["add", "list", 3]}))
    assert looks_destructive("kubectl", "", schema(command={"type": "string"}))


def test_only_plainly_harmless_tools_are_proposed_as_read():
    names = ["jira_get_issue", "get_or_create_user", "list_add", "send_mail", "search_delete"]
    assert [name for name in names if looks_read_only(name, "", schema())] == ["jira_get_issue"]
    assert not looks_read_only("read_rows", "", schema(sql={"type": "string"}))
