"""An MCP server that lets an assistant ask about the charts in one folder.

pip install mcp
ASYNCTREE_MODEL=local python cookbook/mcp_server.py ~/charts
"""

import sys
from pathlib import Path

import anyio
from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from pydantic import BaseModel, Field

from asynctree import AsyncTreeError, Budget, Solver


class Reading(BaseModel):
    answer: str
    confidence: float = Field(description="From 0 to 1. Check an answer that is under 0.65.")
    votes: dict[str, float] = Field(description="The weight behind each answer that was given.")


def create_server(folder: Path) -> MCPServer:
    server = MCPServer("asynctree")
    solver = Solver(budget=Budget(requests=100, seconds=120))

    @server.tool()
    async def read_chart(file: str, question: str, choices: list[str] | None = None) -> Reading:
        """Answer a question about a chart, by a search that is surer than a single look.

        `file` is the image's path in the chart folder. With `choices`, the answer is one of them.
        """
        # A model chooses the path, and whatever it names is sent to another model.
        path = await anyio.Path(folder, file).resolve()
        if not path.is_relative_to(folder):
            raise ToolError(f"Only files in {folder} can be read.")
        try:
            result = await solver.solve(Path(path), question, choices=choices)
        except AsyncTreeError as error:
            raise ToolError(str(error)) from None
        return Reading(answer=result.answer, confidence=result.confidence, votes=result.votes)

    return server


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    create_server(Path(sys.argv[1]).expanduser().resolve()).run()
