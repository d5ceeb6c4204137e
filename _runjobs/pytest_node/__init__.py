"""The program that lists and runs a pytest suite where its jobs run.

It runs in the suite's own Python, which may be 3.6 and has no runjobs. So it uses only the standard library
and pytest, and its annotations are quoted. `executors/pytest_suite/program.py` hands it to the jobs as text.

    start.sh        finds the suite's Python
    client.py       asks a warm server to run the job, and starts that server if there is none
    main.py         starts each role
    server.py       has imported pytest and its plug-ins, and forks a supervisor for each job
    supervisor.py   has sessions run a job's tests, keeps their limits, and writes the cases
    sessions.py     starts and ends a session, which is one process or several ranks, and talks to it
    plugin.py       is the part of a session that runs inside pytest
"""
