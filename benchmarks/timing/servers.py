"""Time a server until it takes connections, on loopback."""

import socket
import threading
import time

LOOPBACK = "127.0.0.1"
SERVER_THREAD = "server"


def start(clock, serve):
    """`serve(port)` is left running in a thread, which ends with the process."""
    with socket.create_server((LOOPBACK, 0)) as free:
        port = free.getsockname()[1]
    with clock:
        (thread := threading.Thread(target=serve, name=SERVER_THREAD, args=[port], daemon=True)).start()
        while thread.is_alive():
            with socket.socket() as client:
                if client.connect_ex((LOOPBACK, port)) == 0:
                    return
            time.sleep(0.01)
    raise SystemExit("The server stopped.")


def our_server(clock, name, *arguments, **options):
    import solomix

    function = getattr(solomix, name)
    start(clock, lambda port: function(*arguments, port=port, **options))


def plain_server(clock, prepare):
    """A FastAPI app that gives the rows of the table from `prepare`."""
    import uvicorn
    from fastapi import FastAPI

    def serve(port):
        app, table = FastAPI(), prepare()
        app.get("/rows/{number}")(lambda number: table.iloc[int(number)].to_dict())
        uvicorn.run(app, host=LOOPBACK, port=port, log_level="warning")

    start(clock, serve)
