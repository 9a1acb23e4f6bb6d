from scb_dask.cli import main

raise SystemExit(main())
