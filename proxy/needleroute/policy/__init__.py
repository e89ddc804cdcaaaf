"""Which tools exist for a client, under which ids, and what each may do."""
