from shapebench_cli.main import main

main()
