"""Encode a date column."""

import datetime as dt

import numpy as np

from skdominance._tabular.table import Table
from skdominance.preprocessing._table._cross_fitting import CrossFitTargets

_MILLISECONDS_PER_HOUR = 3_600_000
_OFFSET_RESOLUTION = 1800  # seconds; UTC offsets change at multiples of this
# Over a shorter time the month only repeats the trend, and later months are unseen.
_MIN_SEASONAL_SPAN = 300 * 24 * _MILLISECONDS_PER_HOUR
_EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.UTC)
_PERIODS = {"month": 12, "weekday": 7, "hour": 24}


class DateEncoding:
    """The sine and cosine of the month, weekday and hour, and the day of the month.

    Parts are in the time zone seen in `fit`. Those that do not vary are omitted.
    """

    def __init__(self, table: Table, position: int) -> None:
        self.position = position
        self._time_zone = table.columns.time_zones.get(position)
        timestamps = table.values[:, position]
        timestamps = timestamps[~np.isnan(timestamps)]
        parts = self._extract_calendar_parts(timestamps)
        if len(timestamps) and np.ptp(timestamps) < _MIN_SEASONAL_SPAN:
            del parts["month"]
        self._parts = [name for name, part in parts.items() if (part != part[:1]).any()]
        self.suffixes = [
            f"_{part}{function}"
            for part in self._parts
            for function in (("_sin", "_cos") if part in _PERIODS else ("",))
        ]

    def transform(
        self, table: Table, targets: CrossFitTargets | None = None
    ) -> np.ndarray:
        timestamps = table.values[:, self.position]
        parts = self._extract_calendar_parts(np.nan_to_num(timestamps))
        columns = [np.empty((len(timestamps), 0))]
        for name in self._parts:
            if name in _PERIODS:
                angles = np.linspace(0, 2 * np.pi, _PERIODS[name], endpoint=False)
                columns += [np.sin(angles)[parts[name]], np.cos(angles)[parts[name]]]
            else:
                columns.append(parts[name])
        return np.where(np.isnan(timestamps)[:, None], np.nan, np.column_stack(columns))

    def _extract_calendar_parts(self, timestamps: np.ndarray) -> dict[str, np.ndarray]:
        """Return the zero-based local month, weekday (Monday is 0), hour and day."""
        if self._time_zone is not None:
            timestamps = timestamps + _compute_offsets(timestamps, self._time_zone)
        hours = timestamps.astype(np.int64) // _MILLISECONDS_PER_HOUR
        months = hours.astype("M8[h]").astype("M8[M]")
        days = hours // 24
        return {
            "month": months.astype(np.int64) % 12,
            "weekday": (days + 3) % 7,  # 1970 began on a Thursday
            "hour": hours % 24,
            "day": days - months.astype("M8[D]").astype(np.int64),
        }


def _compute_offsets(timestamps: np.ndarray, time_zone: dt.tzinfo) -> np.ndarray:
    """Return the UTC offset of `time_zone` at each timestamp, in milliseconds."""
    steps, inverse = np.unique(
        timestamps // (1000 * _OFFSET_RESOLUTION), return_inverse=True
    )
    times = (
        _EPOCH + dt.timedelta(0, step * _OFFSET_RESOLUTION) for step in steps.tolist()
    )
    offsets = [time.astimezone(time_zone).utcoffset() for time in times]
    return np.array(offsets, dtype="m8[ms]").astype(np.int64)[inverse]
