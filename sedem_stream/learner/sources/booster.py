"""LightGBM models, called through that library's C interface.

`lightgbm.Booster.predict` builds a predictor anew at each call, which for one row costs twenty
times as much as the trees do. Only the C interface can keep a predictor between calls.
"""

import weakref
from collections.abc import Sequence
from ctypes import byref, c_double, c_int, c_int64, c_void_p

import numpy as np

from sedem_stream.device import Floats

# These values are defined in LightGBM's `c_api.h`.
_FLOAT64 = 1
_ROW_MAJOR = 1
_IMPORTANCE_BY_GAIN = 1
_RAW_SCORES = 1
_FIRST_ROUND = 0
_ALL_ROUNDS = -1
_PREDICTION_OPTIONS = (_RAW_SCORES, _FIRST_ROUND, _ALL_ROUNDS)
_PARAMETERS = b"num_threads=1"


class Booster:
    """A LightGBM model. Any number of threads may call it at once.

    Args:
        model: The model, in LightGBM's text format.
        plus: Models of the same columns and outputs, whose trees are added to it.
    """

    def __init__(self, model: bytes, plus: Sequence["Booster"] = ()) -> None:
        # Only a table needs LightGBM, and importing it takes a second.
        from lightgbm.basic import _LIB  # type: ignore[attr-defined]

        self._library = _LIB
        self._model = c_void_p()
        self._call("LGBM_BoosterLoadModelFromString", model, byref(c_int()), byref(self._model))
        self._free_with_self("LGBM_BoosterFree", self._model)
        for other in plus:
            self._call("LGBM_BoosterMerge", self._model, other._model)
        self.outputs = self._get_count("LGBM_BoosterNumModelPerIteration")
        self._columns = self._get_count("LGBM_BoosterGetNumFeature")
        self._row_predictor = self._make_row_predictor()

    def raw_scores(self, matrix: Floats) -> Floats:
        """Return `[rows, outputs]` for `[rows, columns]`."""
        assert matrix.shape[1] == self._columns
        matrix = np.ascontiguousarray(matrix, np.float64)
        scores = np.empty((len(matrix), self.outputs))
        results = (byref(c_int64()), _pointer(scores))
        if len(matrix) == 1:
            function = "LGBM_BoosterPredictForMatSingleRowFast"
            self._call(function, self._row_predictor, _pointer(matrix), *results)
        else:
            data = (_pointer(matrix), _FLOAT64, *matrix.shape, _ROW_MAJOR)
            options = (*_PREDICTION_OPTIONS, _PARAMETERS)
            self._call("LGBM_BoosterPredictForMat", self._model, *data, *options, *results)
        return scores

    def gains(self) -> Floats:
        """Add up how much the splits on each column lowered the loss."""
        gains = np.empty(self._columns)
        function = "LGBM_BoosterFeatureImportance"
        self._call(function, self._model, _ALL_ROUNDS, _IMPORTANCE_BY_GAIN, _pointer(gains))
        return gains

    def _get_count(self, function: str) -> int:
        count = c_int()
        self._call(function, self._model, byref(count))
        return count.value

    def _make_row_predictor(self) -> c_void_p:
        handle = c_void_p()
        function = "LGBM_BoosterPredictForMatSingleRowFastInit"
        options = (*_PREDICTION_OPTIONS, _FLOAT64, self._columns, _PARAMETERS)
        self._call(function, self._model, *options, byref(handle))
        self._free_with_self("LGBM_FastConfigFree", handle)
        return handle

    def _call(self, function: str, *arguments: object) -> None:
        has_failed = getattr(self._library, function)(*arguments)
        if has_failed:
            raise RuntimeError(f"{function} failed: {self._library.LGBM_GetLastError().decode()}")

    def _free_with_self(self, function: str, handle: c_void_p) -> None:
        finalizer = weakref.finalize(self, getattr(self._library, function), handle)
        # At exit another thread may still be predicting with it.
        finalizer.atexit = False


def _pointer(array: Floats) -> object:
    return byref(c_double.from_buffer(array.data))
