"""Kernel ridge regression: exact on the reference rows, or by Nyström's approximation on a stream of rows."""

from itertools import chain

import numpy as np

from scb_dask.learners.inputs import ClassWeight, TrainingRows
from scb_dask.learners.predictors import Learned, learned

# From this penalty on, a ridge system is well enough conditioned for single precision, which halves the time.
SINGLE_PRECISION_PENALTY = 0.01
KERNELS_PER_PASS = 3


def kernel_ridge(train: TrainingRows, gamma: float, penalty: float, class_weight: ClassWeight) -> Learned:
    import scipy.linalg

    weights = train.class_weights(class_weight)
    if train.stream is None:
        precision: type = np.float32 if penalty / weights.max() >= SINGLE_PRECISION_PENALTY else np.float64
        system: np.ndarray = train.distances.kernel(gamma).astype(precision)
        row_weights, targets = train.weighted(train.truth, class_weight)
        targets = targets.astype(precision)
        system[np.diag_indices_from(system)] += penalty / row_weights
    else:
        gram, targets = _normal_equations(train, gamma, class_weight)
        system = penalty * train.distances.kernel(gamma)
        system += gram.T
    # Identical rows, and rounding in the distances, can leave the system singular.
    system[np.diag_indices_from(system)] += 1e-4
    factor = scipy.linalg.cho_factor(system.T, overwrite_a=True, check_finite=False)
    solution = scipy.linalg.cho_solve(factor, targets, check_finite=False).astype(np.float64)
    return learned("kernel", gamma=gamma, weights=solution, intercept=weights * train.shares)


def _normal_equations(train: TrainingRows, gamma: float, class_weight: ClassWeight) -> tuple[np.ndarray, np.ndarray]:
    """Nyström's approximation, summed block by block: time grows linearly with the rows, and memory not at all.

    Only the Gram matrix's upper triangle is filled, which is all that Cholesky's method reads.
    """
    import scipy.linalg

    assert train.stream
    if (gamma, class_weight) not in train.normal_equations:
        size, classes = len(train.labels), len(train.shares)
        train.normal_equations = {
            kernel: (np.zeros((size, size), order="F"), np.zeros((size, classes)))
            for kernel in train.kernels[train.kernels.index((gamma, class_weight)) :][:KERNELS_PER_PASS]
        }
        for distances, truth in chain([(train.distances, train.truth)], train.stream()):
            for (width, weighting), (gram, targets) in train.normal_equations.items():
                row_weights, centred = train.weighted(truth, weighting)
                roots = np.sqrt(row_weights)[:, None]
                weighted = distances.kernel(width) * roots
                # In single precision, the rounding errors would outweigh the penalty.
                scipy.linalg.blas.dsyrk(1.0, weighted.T, 1.0, gram, overwrite_c=True)
                targets += weighted.T @ (centred * roots)
    return train.normal_equations[gamma, class_weight]
