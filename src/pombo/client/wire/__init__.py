"""How a request reaches the server.

httpx spends several times more CPU on a publish than the server does. So by default the client
writes to its own sockets and has httptools read the answers. It uses httpx when it is given an
option that only httpx knows, or when the environment names a proxy.
"""
