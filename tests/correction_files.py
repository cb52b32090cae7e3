"""A small correctionlib file."""

import json


def write_corrections(path, size):
    def correction(name, edges, values):
        def binned(factor):
            content = [factor * size * value for value in values]
            node = {
                "nodetype": "binning",
                "input": "x",
                "edges": list(map(float, edges)),
                "flow": "error",
            }
            return node | {"content": content}

        sides = {"nominal": 1, "up": 1.1, "down": 0.8}
        content = [{"key": side, "value": binned(factor)} for side, factor in sides.items()]
        return {
            "name": name,
            "version": 1,
            "inputs": [{"name": "side", "type": "string"}, {"name": "x", "type": "real"}],
            "output": {"name": "factor", "type": "real"},
            "data": {"nodetype": "category", "input": "side", "content": content},
        }

    corrections = [
        correction("pileup", [0, 20, 40, 99], [0.8, 1.0, 1.3]),
        correction("eta", [-3, -0.5, 0.3, 3], [0.9, 0.95, 1.05]),
        correction("pt", [15, 30, 45, 7000], [0.85, 0.9, 0.97]),
        correction("jes", [0, 30, 7000], [0.1, 0.05]),
        correction("flat", [0, 7000], [1.05]),
    ]
    path.write_text(json.dumps({"schema_version": 2, "corrections": corrections}))
    return str(path)
