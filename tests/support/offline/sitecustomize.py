"""Refuses each use of the network before it happens, and notes it in the file that NETWORK_ATTEMPTS names.

With this folder on PYTHONPATH, every Python that a command starts does the same.
"""

import os
import socket
import sys
from pathlib import Path

SENDING = ("socket.connect", "socket.sendto", "socket.sendmsg")
LOOKING_UP = ("socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr", "socket.getnameinfo")


def refuse(event, arguments):
    if event in LOOKING_UP or (event in SENDING and arguments[0].family != socket.AF_UNIX):
        with Path(os.environ["NETWORK_ATTEMPTS"]).open("a") as attempts:
            print(event, arguments, file=attempts)
        raise OSError(f"{event} is refused in this test")


sys.addaudithook(refuse)
