"""A service with a pool, whose requests queue for a lock. Its argument is the port."""
import socket
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

lock = threading.Lock()


def planted_lock():
    with lock:
        time.sleep(0.02)


def serve(connection):
    with connection:
        connection.recv(4096)
        planted_lock()
        connection.sendall(b"HTTP/1.0 200 OK\r\n\r\n")


with socket.create_server(("127.0.0.1", int(sys.argv[1]))) as server, \
        ThreadPoolExecutor(30) as pool:
    list(pool.map(time.sleep, [0.1] * 30))
    while True:
        pool.submit(serve, server.accept()[0])
