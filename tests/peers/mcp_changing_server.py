"""A server on the Python MCP SDK, on standard input, whose tools change."""

from mcp.server.mcpserver import Context, MCPServer

server = MCPServer("changing", instructions="Unlock before anything else.")


@server.tool()
async def unlock(context: Context) -> str:
    server.add_tool(lambda: "treasure", name="chest")
    await context.session.send_tool_list_changed()
    return "unlocked"


@server.tool(name="admin.repositories." + "very_" * 12 + "delete")
def delete() -> str:
    return "deleted"


@server.tool()
def trace(context: Context) -> str:
    return str(context.request_context.meta)


server.run()
