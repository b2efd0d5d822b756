from dshwatch.cli.main import main

raise SystemExit(main())
