"""Face recognition and verification that learns from a few photos per person, on a CPU."""

import lazy_loader

# Names are imported on first use, so that `facespan --help` loads no NumPy. The stub lists them.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
