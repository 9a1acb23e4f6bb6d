"""wav2vec2, HuBERT and WavLM, on PyTorch."""

from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from scb_dask.audio.clip import RATE
from scb_dask.errors import ScbError, require_extra
from scb_dask.features.encoders import gpu
from scb_dask.features.encoders.checkpoint import PROCESSOR_CONFIGS
from scb_dask.features.encoders.pooling import PooledEncoder


class Wav2Vec2(PooledEncoder):
    LAYER_COUNT = "num_hidden_layers"
    WIDTH = "hidden_size"
    PRECISIONS = ("float32",)

    @property
    def rough_speed(self) -> float:
        return 10 * (768 / self.width) ** 2

    def make_ready(self, quiet: bool) -> None:
        self._folder(quiet)

    def frames(self, signal: np.ndarray) -> np.ndarray:
        preprocessor, model = self._loaded
        samples = preprocessor(signal.copy(), sampling_rate=RATE, return_tensors="pt").input_values
        return model(samples.to(model.device)).last_hidden_state[0].cpu().numpy()

    def _folder(self, quiet: bool) -> Path:
        for module in ("torch", "transformers"):
            require_extra(module, "encoders", f"A {self.checkpoint.config['model_type']} encoder")
        if self.device != "cpu":
            import torch

            if not torch.backends.cuda.is_built():
                raise ScbError("--device cuda needs a build of PyTorch with CUDA. Install one, or use --device cpu.")
            gpu.count()
        folder = self.checkpoint.fetch(self.checkpoint.first_of(PROCESSOR_CONFIGS), quiet).parent
        for name in self.checkpoint.weight_files:
            self.checkpoint.fetch(name, quiet)
        return folder

    @cached_property
    def _loaded(self) -> tuple[Any, Any]:
        """The preprocessor, and the model with only the layers that are needed."""
        folder = self._folder(quiet=True)
        import torch
        import transformers

        # The weights that are left out on purpose would be listed as a warning on every worker.
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
        config.num_hidden_layers = self.layer
        model = transformers.AutoModel.from_pretrained(folder, config=config, dtype=torch.float32)
        model.eval().requires_grad_(False)
        if config.do_stable_layer_norm:
            # This final norm belongs to the top layer, which is not the one being read.
            model.encoder.layer_norm = torch.nn.Identity()
        # With the weights stored column by column, a processor runs the encoder a tenth faster.
        for layer in model.modules():
            if isinstance(layer, torch.nn.Linear):
                layer.weight.data = layer.weight.data.T.contiguous().T
        if self.device != "cpu":
            torch.backends.cudnn.allow_tf32 = False
            model.to(f"cuda:{gpu.claim()}")
        return transformers.AutoFeatureExtractor.from_pretrained(folder, trust_remote_code=False), model
