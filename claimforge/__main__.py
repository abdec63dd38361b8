from claimforge.cli.main import main

main(prog_name="claimforge")
