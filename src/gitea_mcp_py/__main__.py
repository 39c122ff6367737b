from gitea_mcp_py.cli import main

raise SystemExit(main())
