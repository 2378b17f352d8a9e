"""EdgeFace-S as timm's network. It needs PyTorch and timm, and does not import facespan.

    edgeface_reference.py CHECKPOINT CHIPS.npy OUTPUT.npy NETWORK.onnx

It writes the embedding of each chip, and the network as a plain ONNX file.
"""

import sys

import numpy as np
import timm
import torch


def load_network(checkpoint):
    state = torch.load(checkpoint, map_location="cpu", weights_only=True)
    state = {key.removeprefix("model."): value for key, value in state.items()}
    network = timm.create_model("edgenext_small", num_classes=512)
    # A pair of low-rank layers computes the same as one layer with their product.
    for name, layer in network.named_modules():
        if isinstance(layer, torch.nn.Linear):
            first, second = (state.pop(f"{name}.linear{n}.weight").double() for n in (1, 2))
            state[f"{name}.weight"] = (second @ first).float()
            state[f"{name}.bias"] = state.pop(f"{name}.linear2.bias")
    network.load_state_dict(state)
    return network.eval()


if __name__ == "__main__":
    checkpoint, chips_path, output_path, onnx_path = sys.argv[1:]
    network = load_network(checkpoint)
    chips = (torch.from_numpy(np.load(chips_path)).permute(0, 3, 1, 2).float() - 127.5) / 127.5
    with torch.no_grad():
        np.save(output_path, network(chips).numpy())
    torch.onnx.export(network, (chips[:1].contiguous(),), onnx_path, external_data=False)
