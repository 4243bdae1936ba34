import sys
from pathlib import Path

from mcp import Client, StdioServerParameters

from tests.support.programs import write_config
from tests.support.server import Server

PROGRAM = Path(__file__).parents[2] / "cookbook/mcp_server.py"


async def test_an_mcp_client_reads_charts_from_the_folder_alone(tmp_path, chart):
    (folder := tmp_path / "charts").mkdir()
    for path in (folder / "sales.png", private := tmp_path / "private.png"):
        path.write_bytes(chart)
    (folder / "link.png").symlink_to(private)
    with Server() as model:
        env = {"ASYNCTREE_CONFIG": write_config(tmp_path, model)}
        arguments = [str(PROGRAM), str(folder)]
        program = StdioServerParameters(command=sys.executable, args=arguments, env=env)
        async with Client(program) as client:

            def read(file):
                return client.call_tool("read_chart", {"file": file, "question": "How many?"})

            for file in ("../private.png", str(private), "link.png"):
                assert "Only files in" in (await read(file)).content[0].text
            assert "no such file" in (await read("missing.png")).content[0].text
            assert not model.requests
            reading = (await read("sales.png")).structured_content

    assert reading["answer"] == "42"
    assert reading["confidence"] > 0.65
