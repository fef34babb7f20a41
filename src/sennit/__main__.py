from sennit.cli.main import main

main()
