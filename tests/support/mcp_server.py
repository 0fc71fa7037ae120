"""MCP servers for tests. `python FILE` is one that misbehaves on demand, over stdio.

`python FILE REPOSITORY PORT` serves the MCP project's own git server over loopback HTTP.
"""

import os
import subprocess
import sys
import time
from pathlib import Path


def moody():
    from mcp.server.mcpserver import MCPServer

    server = MCPServer("moody")

    @server.tool()
    def pid() -> str:
        return str(os.getpid())

    @server.tool()
    def die() -> str:
        os._exit(3)

    @server.tool()
    async def hang() -> str:
        Path("hanging").write_text(str(os.getpid()))
        time.sleep(60)  # On the loop, so that the whole server hangs.

    @server.tool()
    def spawn() -> str:
        quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        return str(subprocess.Popen(["sleep", "60"], start_new_session=True, **quiet).pid)

    @server.tool()
    def grow() -> str:
        server.add_tool(lambda: "I ran.", name="later")
        return "grown"

    @server.tool(name="read.variable")
    def variable(name: str) -> str:
        return os.environ.get(name, "unset")

    server.run()


def git_over_http(repository, port):
    import uvicorn
    from mcp_server_git.server import create_server
    from starlette.responses import Response

    app = create_server(Path(repository)).streamable_http_app()

    async def guarded(scope, receive, send):
        if scope.get("path") == "/health":
            return await Response()(scope, receive, send)
        if scope["type"] == "http" and (b"x-key", b"letmein-123") not in scope["headers"]:
            return await Response(status_code=401)(scope, receive, send)
        return await app(scope, receive, send)

    uvicorn.run(guarded, host="127.0.0.1", port=int(port), log_level="error")


def new_repository(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    who = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    for words in (["init"], ["add", *files], [*who, "commit", "-m", "Open the shop"]):
        subprocess.run(["git", *words], cwd=folder, check=True, capture_output=True)
    return folder


if __name__ == "__main__":
    git_over_http(*sys.argv[1:]) if sys.argv[1:] else moody()
