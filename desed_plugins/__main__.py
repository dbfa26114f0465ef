from desed_plugins.cli.main import main

if __name__ == "__main__":
    main()
