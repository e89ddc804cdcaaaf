import click


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def command(context: click.Context, shell: str) -> None:
    """Print the script for shell completion.

    \b
    bash: eval "$(needleroute completion bash)"
    zsh:  eval "$(needleroute completion zsh)"
    fish: needleroute completion fish | source
    """
    from click.shell_completion import shell_complete

    root = context.find_root().command
    shell_complete(root, {}, "needleroute", "_NEEDLEROUTE_COMPLETE", f"{shell}_source")
