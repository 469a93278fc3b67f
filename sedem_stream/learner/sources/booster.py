"""A LightGBM model, asked through that library's C interface.

`Booster.predict` builds a predictor anew at each call, which costs one row twenty times as much as
its trees. Only the C interface can keep one.
"""

import weakref
from ctypes import byref, c_double, c_int, c_int64, c_void_p

import numpy as np

from sedem_stream.device import Floats

# These are the values that LightGBM's `c_api.h` asks for.
_FLOAT64 = 1
_ROW_MAJOR = 1
_GAIN = 1
_ALL_ROUNDS = -1
_RAW_SCORES_OF_ALL_ROUNDS = (1, 0, _ALL_ROUNDS)
_PARAMETERS = b"num_threads=1"


class Booster:
    """Any number of threads may ask it at once."""

    def __init__(self, model: bytes) -> None:
        """`model` is in LightGBM's own text format."""
        # Only a table needs LightGBM, and importing it takes a second.
        from lightgbm.basic import _LIB  # type: ignore[attr-defined]

        self._library = _LIB
        self._model, self._row_predictor = c_void_p(), c_void_p()
        outputs, columns = c_int(), c_int()
        self._call("LGBM_BoosterLoadModelFromString", model, byref(c_int()), byref(self._model))
        self._free_with_self("LGBM_BoosterFree", self._model)
        self._call("LGBM_BoosterNumModelPerIteration", self._model, byref(outputs))
        self._call("LGBM_BoosterGetNumFeature", self._model, byref(columns))
        self.outputs, self._columns = outputs.value, columns.value
        self._call(
            "LGBM_BoosterPredictForMatSingleRowFastInit",
            self._model,
            *_RAW_SCORES_OF_ALL_ROUNDS,
            _FLOAT64,
            self._columns,
            _PARAMETERS,
            byref(self._row_predictor),
        )
        self._free_with_self("LGBM_FastConfigFree", self._row_predictor)

    def raw_scores(self, matrix: Floats) -> Floats:
        """Give `[rows, outputs]`, for `[rows, columns]`."""
        assert matrix.shape[1] == self._columns
        matrix = np.ascontiguousarray(matrix, np.float64)
        scores = np.empty((len(matrix), self.outputs))
        results = byref(c_int64()), _pointer(scores)
        if len(matrix) == 1:
            function = "LGBM_BoosterPredictForMatSingleRowFast"
            self._call(function, self._row_predictor, _pointer(matrix), *results)
        else:
            data = _pointer(matrix), _FLOAT64, *matrix.shape, _ROW_MAJOR
            options = *_RAW_SCORES_OF_ALL_ROUNDS, _PARAMETERS
            self._call("LGBM_BoosterPredictForMat", self._model, *data, *options, *results)
        return scores

    def gains(self) -> Floats:
        """Add up how much the splits on each column lowered the loss."""
        gains = np.empty(self._columns)
        self._call(
            "LGBM_BoosterFeatureImportance", self._model, _ALL_ROUNDS, _GAIN, _pointer(gains)
        )
        return gains

    def _call(self, function: str, *arguments: object) -> None:
        if getattr(self._library, function)(*arguments):
            raise RuntimeError(f"{function} failed: {self._library.LGBM_GetLastError().decode()}")

    def _free_with_self(self, function: str, handle: c_void_p) -> None:
        # Not at exit, when another thread may still be asking it.
        weakref.finalize(self, getattr(self._library, function), handle).atexit = False


def _pointer(array: Floats) -> object:
    return byref(c_double.from_buffer(array.data))
