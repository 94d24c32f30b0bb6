"""What the tests of the plugin share."""
import re

from support.command import BUILD

PLUGIN = BUILD / "lib/libnccl-net-spindrift.so"
DRIVER = BUILD / "tests/bin/nccl_driver"


def figures(log: str, name: str) -> list[int]:
    return [int(value) for value in re.findall(rf" {name}=(\d+)", log)]
