from pyfuzz.cli.main import main

main()
