from oom_milp.cli import main

if __name__ == "__main__":
    main()
