"""A search's plan and evaluations as JSON values. The keys here are the file format.

An array is stored as its ``.npy`` bytes, deflated, in base 64. Row indices are stored
as ``{"steps": consecutive differences}``, which compress well for sorted indices.
"""

import base64
import io
import zlib
from dataclasses import asdict, replace

import numpy as np

from skdominance._checkpoint import JSON, Record
from skdominance._scoring.target_calibration import TargetCalibration
from skdominance.calibration import Calibration
from skdominance.model_selection._history import RungHistory
from skdominance.model_selection._records import CVResult, Evaluation, FoldResult
from skdominance.model_selection._spaces._base import ModelSpace
from skdominance.model_selection._split_plan import SplitPlan, make_rungs

# Floating-point predictions stored per evaluation, about a megabyte; larger arrays are
# omitted. Class indices take a few bits each, and are always stored.
_MAX_PREDICTIONS = 100_000


def write_plan(plan: SplitPlan) -> JSON:
    rungs = [
        {
            "rows": _pack_indices(rung.rows),
            "splits": [
                {"train": _pack_indices(train), "test": _pack_indices(test)}
                for train, test in rung.splits
            ],
        }
        for rung in plan.rungs
    ]
    return {"seed": plan.seed, "holdout": _pack_indices(plan.holdout), "stages": rungs}


def read_plan(plan: JSON) -> SplitPlan:
    subsamples = [_unpack_indices(rung["rows"]) for rung in plan["stages"]]
    splits = [
        [
            (_unpack_indices(s["train"]), _unpack_indices(s["test"]))
            for s in rung["splits"]
        ]
        for rung in plan["stages"]
    ]
    return SplitPlan(
        plan["seed"], make_rungs(subsamples, splits), _unpack_indices(plan["holdout"])
    )


def write_evaluation(
    history: RungHistory, *, keep_large_predictions: bool
) -> dict[str, JSON]:
    """Serialise the latest evaluation of `history`."""
    evaluation = history.evaluations[-1]
    bias, variance = history.bias_variance[-1]
    result = evaluation.result
    size = sum(part.size for part in result.predictions if part.dtype.kind == "f")
    is_too_large = size > _MAX_PREDICTIONS and not keep_large_predictions
    if is_too_large:
        result = result.drop_predictions()
    return {
        "n_resources": evaluation.n_resources,
        "batch": evaluation.batch,
        "stopped": result.stop_reason,
        "predictions_left_out": is_too_large and {"bias": bias, "variance": variance},
        "fits": [
            {
                "fit_time": round(fold.fit_time, 6),
                "score_time": round(fold.score_time, 6),
                "test": fold.test_scores,
                "train": fold.train_scores,
                "predictions": _pack_array(fold.predictions),
                "error": fold.error,
                "loss": fold.loss,
            }
            for fold in result.folds
        ],
        "estimated_params": result.estimated_params,
        # The field names of both types of calibration are stored keys.
        "calibration": result.calibration and asdict(result.calibration),
    }


def read_evaluation(id_: int, record: Record, space: ModelSpace) -> Evaluation:
    folds = tuple(
        replace(
            _read_fold_scores(fold),
            predictions=fold["predictions"] and _unpack_array(fold["predictions"]),
            loss=fold["loss"],
        )
        for fold in record.payload["fits"]
    )
    stored = record.payload["calibration"]
    calibration_type = (
        Calibration if stored and "slope" in stored else TargetCalibration
    )
    calibration = stored and calibration_type(**stored)
    summary = record.payload["predictions_left_out"]
    bias_variance = (summary["bias"], summary["variance"]) if summary else None
    result = CVResult(folds, record.payload["stopped"], calibration, bias_variance)
    return _make_evaluation(id_, record, space, result)


def read_scores(id_: int, record: Record, space: ModelSpace) -> Evaluation:
    """Read only the times and scores, which every semantics version stores."""
    folds = tuple(map(_read_fold_scores, record.payload["fits"]))
    return _make_evaluation(
        id_, record, space, CVResult(folds, "failed" if record.values is None else None)
    )


def _read_fold_scores(fold: JSON) -> FoldResult:
    return FoldResult(
        fit_time=fold["fit_time"],
        score_time=fold["score_time"],
        test_scores=fold["test"],
        train_scores=fold["train"],
        error=fold["error"],
    )


def _make_evaluation(
    id_: int, record: Record, space: ModelSpace, result: CVResult
) -> Evaluation:
    point = space.variables.load(record.params)
    return Evaluation(
        id_,
        point,
        space.get_params(point, record.payload.get("estimated_params")),
        record.payload["batch"],
        record.payload["n_resources"],
        result,
    )


def _pack_array(array: np.ndarray | None) -> str | None:
    if array is None:
        return None
    if array.dtype.kind == "i":
        largest = np.abs(array).max(initial=0)
        array = array.astype(np.min_scalar_type(-1 - int(largest)))
    buffer = io.BytesIO()
    np.save(buffer, array, allow_pickle=False)
    return base64.b64encode(zlib.compress(buffer.getvalue(), 1)).decode()


def _unpack_array(text: str) -> np.ndarray:
    array = np.load(io.BytesIO(zlib.decompress(base64.b64decode(text))))
    return array.astype(np.intp) if array.dtype.kind in "iu" else array


def _pack_indices(rows: np.ndarray) -> JSON:
    return {"steps": _pack_array(np.diff(rows, prepend=0))}


def _unpack_indices(rows: JSON) -> np.ndarray:
    return (
        _unpack_array(rows)
        if isinstance(rows, str)
        else _unpack_array(rows["steps"]).cumsum()
    )
