"""The contents of a model file. Safetensors is too simple to need its library here."""

import json
from typing import Any

import numpy as np
from numpy.typing import NDArray

Tensors = dict[str, NDArray[np.float32]]


def read(contents: bytes) -> tuple[dict[str, Any], Tensors]:
    """The description and the tensors of a file that vrgnn has just written."""
    start = 8 + int.from_bytes(contents[:8], "little")
    header = json.loads(contents[8:start])
    description = json.loads(header.pop("__metadata__")["vrgnn"])
    values = np.frombuffer(contents, "<f4", offset=start)
    tensors = {}
    for name, entry in header.items():
        first, end = entry["data_offsets"]
        tensors[name] = values[first // 4 : end // 4].reshape(entry["shape"])
    return description, tensors


def write(description: dict[str, Any], tensors: Tensors) -> bytes:
    # The checksum of a description that was read is out of date, and a file may lack it.
    description = {key: value for key, value in description.items() if key != "checksum"}
    header: dict[str, Any] = {"__metadata__": {"vrgnn": json.dumps(description)}}
    data = bytearray()
    for name, tensor in tensors.items():
        first = len(data)
        data += tensor.astype("<f4").tobytes()
        header[name] = {"dtype": "F32", "shape": tensor.shape, "data_offsets": [first, len(data)]}
    text = json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + data
