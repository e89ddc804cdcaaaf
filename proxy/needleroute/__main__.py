from needleroute.cli import main

main(prog_name="needleroute")
