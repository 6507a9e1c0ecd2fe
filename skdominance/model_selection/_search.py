"""The search that users call."""

import math
import os
import time
from functools import partial
from numbers import Integral
from typing import Self, cast

import numpy as np
from numpy.typing import ArrayLike
from sklearn import get_config
from sklearn.base import BaseEstimator, is_classifier, is_regressor
from sklearn.callback import with_callbacks
from sklearn.utils import check_scalar
from sklearn.utils.metadata_routing import process_routing
from sklearn.utils.validation import check_is_fitted

from skdominance._indexing import MatrixLike
from skdominance._rendering import Summary
from skdominance._splits import CV
from skdominance._threads import suppress_metric_warnings
from skdominance._validation import Seed, draw_seed
from skdominance.calibration import CalibratedModel
from skdominance.model_selection import _warnings
from skdominance.model_selection._checkpoint import open_checkpoint
from skdominance.model_selection._context import SearchContext
from skdominance.model_selection._delegation import DelegatingSearch, check_refit
from skdominance.model_selection._final_model import (
    refit_final_model,
    select_final_model,
)
from skdominance.model_selection._history import RungHistory
from skdominance.model_selection._inspection._columns import find_used_columns
from skdominance.model_selection._inspection._encoded import EncodedModel
from skdominance.model_selection._inspection._out_of_fold import OutOfFold
from skdominance.model_selection._inspection._shapley import Explanation, explain_rows
from skdominance.model_selection._inspection._summary import build_summary
from skdominance.model_selection._learners._paper import PaperSpace
from skdominance.model_selection._loop import SearchLoop
from skdominance.model_selection._options import Options, Refit, ScoringSpec
from skdominance.model_selection._progress import Progress
from skdominance.model_selection._records import Params, Selection
from skdominance.model_selection._result import SearchResult
from skdominance.model_selection._setup import prepare_search
from skdominance.model_selection._split_plan import make_split_plan


class SAMOMSSearchCV(DelegatingSearch):
    """Choose a model by its bias and variance, with few evaluations.

    It is used like :class:`~sklearn.model_selection.GridSearchCV`. With no arguments it
    takes a raw table, searches pipelines that end in SVMs, boosted trees or extra
    trees, and returns a weighted average of a few. See :doc:`/guide/choosing`.

    Parameters
    ----------
    estimator : estimator, default=None
        Any classifier, regressor or pipeline. None searches a built-in space.
    param_distributions : dict, list of dict or built-in space, default=None
        With an estimator: for each parameter a list, an array, or a scipy or Optuna
        distribution. Lists of numbers count as ordered. Without an estimator: a
        :class:`~skdominance.model_selection.FullModelSpace` (the default), or an
        :class:`~skdominance.model_selection.SVMSpace` for SVMs only.
    task : {"classification", "regression"}, default="classification"
        What a built-in space predicts. It is ignored for your own estimator.
    n_iter : int, default=50
        The most candidates to evaluate. A space no larger is evaluated whole.
    max_time : float, default=None
        Seconds for the whole of `fit`, but for the one-off compilation of the solver. A
        built-in space refits on fewer rows if it must. Your own estimator cannot be
        stopped within a fit, so the search ends early enough for the likely refit.
    max_candidate_time : float, default=None
        Seconds that one candidate's fits may take together, checked between fits. A
        slower candidate is dropped.
    scoring : str, callable, list or dict, default=None
        As in GridSearchCV; a built-in space defaults to accuracy or R2. Of several
        metrics, the primary one is that named by `refit`, or else the first.
    cv : int, splitter or list of splits, default=None
        A number of shuffled, stratified folds (3 by default) that keep groups whole.
        A splitter is used as it is. Your own estimator with an integer here, and no
        `n_repeats` or groups, gets GridSearchCV's splits.
    n_repeats : int or "auto", default="auto"
        How often to repeat the folds; variance needs rows that are tested twice. "auto"
        is 2 for your own estimator. A built-in space takes fewer splits for more rows.
    selection : {"auto", "ensemble", "parsimonious", "best", "holdout"}, default="auto"
        "ensemble" averages a few candidates, weighted by their out-of-fold predictions.
        "best" takes the highest mean score. "parsimonious" takes, of the candidates
        statistically tied with the best, one without feature selection (in your
        own pipeline: with the fewest steps). "holdout" keeps a fifth of the rows back
        to choose from the front. "auto" is "best" for your own estimator, "ensemble"
        where a built-in space can average, and else "parsimonious".
    refit : bool, str or callable, default=True
        Whether to fit the chosen model on all rows. As in GridSearchCV, it names the
        primary metric, or maps `cv_results_` to the chosen row.
    probability : bool or "auto", default="auto"
        Whether the model has `predict_proba`. With "auto", the default space calibrates
        on out-of-fold values, and your own estimator stays as it is. True puts any
        other model in a :class:`~skdominance.calibration.CalibratedModel`. False
        makes the default space return one SVM pipeline, selected by `scoring`.
    max_samples : int, "auto" or None, default="auto"
        The most rows to search on; the refit uses all. On many rows the search starts
        on a sample, and promotes the best to larger ones. None never samples, and is
        what "auto" means for your own estimator.
    racing : bool or "auto", default="auto"
        Whether to stop a candidate once it trails the three best on the same splits or,
        if it is costly, once its first fold shows that it would worsen the ensemble.
        It then cannot win. "auto" races on a built-in space only.
    batch_size : int or "auto", default="auto"
        Candidates proposed at once: by default 6 on a built-in space, else 2. Raise it
        to occupy many workers.
    optimizer : {"gp", "paper"}, default="gp"
        Gaussian-process surrogates, or the paper's SAMOEA for at most 100 generations.
    storage : str or path-like, default=None
        A checkpoint file. The same call resumes from it exactly.
    n_jobs : int, default=None
        Number of joblib workers. It does not change the result.
    pre_dispatch : int or str, default="2*n_jobs"
        As in GridSearchCV.
    random_state : int, RandomState or None, default=None
        Seeds the folds and the search.
    error_score : float or "raise", default=np.nan
        The score shown for a fit that raises. Its candidate ranks last.
    return_train_score : bool, default=False
        Whether `cv_results_` includes training scores.
    verbose : int, default=0
        1 prints each improvement, 2 every candidate; both end with :meth:`summary`. For
        a progress bar, call ``set_callbacks(sklearn.callback.ProgressBar())``.
    param_grid : dict or list of dict, default=None
        GridSearchCV's name for `param_distributions`.

    Attributes
    ----------
    cv_results_ : dict of arrays
        One row for each evaluation, in order, with GridSearchCV's columns and:

        - `bias`, `variance`: in the default space they add up to the search
          objective: half the Brier score, or the mean squared error. Elsewhere they
          split the error rate (by Webb's definition) or the squared error. NaN unless
          rows are tested more than once.
        - `status`: "complete", or else "pruned", "unconverged", "timeout", "failed" or,
          from a checkpoint that no longer holds, "stale". Means cover the splits run.
        - `n_resources`: the number of rows searched on.
        - `pareto_rank`: 0 on the front. Only complete rows of the largest size can be
          there, or win; all others share the last rank.
    pareto_indices_ : ndarray
        The rows of `cv_results_` on the front, by rising variance.
    ensemble_weights_ : ndarray
        Each row's weight in the final model. They sum to one.
    best_index_ : int
        The chosen row; of an average, the member of largest weight.
    best_params_ : dict
        That row's active parameters.
    best_score_ : float
        The final model's cross-validated score. The same splits chose the model, so
        it is somewhat optimistic as an estimate for new data.
    best_estimator_ : estimator
        The final model, refitted. For a built-in space, a Pipeline.
    n_samples_fit_ : int
        The rows that it was fitted on. A built-in space leaves out those of weight zero
        and those that do not fit within `max_time`; the default one counts copies once.
    scorer_ : callable or dict
        The scorer, or one for each metric.
    multimetric_ : bool
        Whether there are several metrics.
    n_splits_ : int
        The number of splits.
    refit_time_ : float
        Seconds that the refit took.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from skdominance import SAMOMSSearchCV
    >>> X, y = load_wine(return_X_y=True)
    >>> search = SAMOMSSearchCV(random_state=0).fit(X[::2], y[::2])
    >>> search.score(X[1::2], y[1::2]) > 0.9
    True

    Your own estimator and space:

    >>> from sklearn.tree import DecisionTreeClassifier
    >>> tree = DecisionTreeClassifier(random_state=0)
    >>> SAMOMSSearchCV(tree, {"max_depth": [1, 3]}).fit(X, y).best_params_
    {'max_depth': 3}
    """

    def __init__(
        self,
        estimator: BaseEstimator | None = None,
        param_distributions: object = None,
        *,
        task: str = "classification",
        n_iter: int = 50,
        max_time: float | None = None,
        max_candidate_time: float | None = None,
        scoring: ScoringSpec = None,
        cv: CV = None,
        n_repeats: int | str = "auto",
        selection: str = "auto",
        refit: Refit = True,
        probability: bool | str = "auto",
        max_samples: int | str | None = "auto",
        racing: bool | str = "auto",
        batch_size: int | str = "auto",
        optimizer: str = "gp",
        storage: str | os.PathLike[str] | None = None,
        n_jobs: int | None = None,
        pre_dispatch: int | str = "2*n_jobs",
        random_state: Seed = None,
        error_score: float | str = np.nan,
        return_train_score: bool = False,
        verbose: int = 0,
        param_grid: object = None,
    ) -> None:
        self.estimator = estimator
        self.param_distributions = param_distributions
        self.task = task
        self.n_iter = n_iter
        self.max_time = max_time
        self.max_candidate_time = max_candidate_time
        self.scoring = scoring
        self.cv = cv
        self.n_repeats = n_repeats
        self.selection = selection
        self.refit = refit
        self.probability = probability
        self.max_samples = max_samples
        self.racing = racing
        self.batch_size = batch_size
        self.optimizer = optimizer
        self.storage = storage
        self.n_jobs = n_jobs
        self.pre_dispatch = pre_dispatch
        self.random_state = random_state
        self.error_score = error_score
        self.return_train_score = return_train_score
        self.verbose = verbose
        self.param_grid = param_grid

    @classmethod
    def from_paper(cls, **params: object) -> Self:
        """Return the method of Rosales-Perez et al., with their settings.

        That is their twelve-gene space, 20 individuals for 100 generations, 10 x 3
        folds, and the choice from the front on a 20 % holdout.

        Parameters
        ----------
        **params : dict
            Any parameter of the class, such as `random_state`.

        Returns
        -------
        search : SAMOMSSearchCV
            The unfitted search.
        """
        paper: Params = {
            "param_distributions": PaperSpace(),
            "optimizer": "paper",
            "n_iter": 20 * 101,  # never reached: only some offspring are evaluated
            "n_repeats": 10,
            "selection": "holdout",
            "racing": False,
            "max_samples": None,
        }
        paper |= params
        return cls(**paper)

    @with_callbacks
    def fit(self, X: MatrixLike, y: ArrayLike | None = None, **params: object) -> Self:
        """Search, choose and refit.

        After Ctrl-C, `cv_results_` and `best_params_` cover what had finished, and
        :meth:`make_estimator` builds the best model so far.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Anything that the estimator accepts. A built-in space takes arrays, and
            pandas or polars frames with text, categories and missing values.
        y : array-like of shape (n_samples,), default=None
            The targets.
        **params : dict
            `sample_weight`, `groups`, or parameters of the estimator's `fit`.

        Returns
        -------
        self : object
            The fitted search.
        """
        start_time = time.time()
        options = Options.from_params(self.get_params(deep=False))
        if self.estimator is not None and get_config()["enable_metadata_routing"]:
            params = process_routing(self, "fit", **params)
        with suppress_metric_warnings:
            data, scoring, policy = prepare_search(options, X, y, params)
            space = policy.space
            options = options.with_defaults(space.defaults)
            folds = space.get_folds(options, data)
            plan = make_split_plan(
                data,
                folds,
                draw_seed(self.random_state),
                max_samples=cast("int | None", options.max_samples),
                has_holdout=options.selection == "holdout",
            )
            context = SearchContext(
                data, scoring, space, policy, plan, self.return_train_score
            )
            progress = Progress(options, self, X, y)
            setup_seconds = time.time() - start_time
            space.compile_solvers()  # not counted against max_time
            deadline = time.time() - setup_seconds + (self.max_time or math.inf)
            with open_checkpoint(options, context, folds, params) as checkpoint:
                context = checkpoint.context  # with the stored splits, if any
                loop = SearchLoop(
                    context, options, checkpoint, progress.report_evaluation, deadline
                )
                with space.limit_threads():
                    final, out_of_fold = self._run_search(loop)
        _warnings.warn_search_issues(loop.histories, final)
        if self.refit:
            with progress.report_refit(), suppress_metric_warnings:
                self._set_fitted_attributes(
                    refit_final_model(
                        self._result, out_of_fold, context, options, final, deadline
                    )
                )
        progress.report_end()
        if self.verbose:
            print(f"\n{self.summary()}", flush=True)
        return self

    def _run_search(self, loop: SearchLoop) -> tuple[RungHistory, OutOfFold | None]:
        """Run `loop` and set the fitted attributes, after Ctrl-C too."""
        select_model = partial(
            select_final_model,
            loop.context,
            loop.options,
            loop.histories,
            loop.checkpoint.stale,
            loop.deadline,
        )
        try:
            loop.run()
            if (final := _warnings.select_final_history(loop.histories)) is None:
                raise _warnings.make_no_result_error(loop.histories)
            result, out_of_fold = select_model(final)
            self._set_fitted_attributes(result)
        except KeyboardInterrupt:
            if final := _warnings.select_final_history(loop.histories):
                self._set_fitted_attributes(
                    select_model(final, was_interrupted=True)[0]
                )
            raise
        return final, out_of_fold

    def _set_fitted_attributes(self, result: SearchResult) -> None:
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)  # an earlier fit's model must not outlive its results
        self._result = result
        for name, value in result.get_fitted_attributes().items():
            setattr(self, name, value)

    @property
    def selected_features_(self) -> np.ndarray:
        """Names of the columns that the final model reads.

        For your own pipeline, they are those that reach its last step.
        """
        check_refit(self, "selected_features_")
        model = self._get_best_estimator()
        if (columns := self._result.columns) is not None:
            return np.array(
                list(map(columns.get_name, find_used_columns(model))), dtype=object
            )
        pipeline = model.estimator_ if isinstance(model, CalibratedModel) else model
        if not hasattr(pipeline, "steps"):
            raise AttributeError(
                "selected_features_ needs the estimator to be a Pipeline."
            )
        return pipeline[:-1].get_feature_names_out()

    @property
    def feature_importances_(self) -> np.ndarray:
        """The out-of-fold permutation importance of each column of `X`.

        The values sum to one, or are all zero if no column has a significant effect:
        see :ref:`importances`. For your own estimator, this is its attribute of the
        same name.
        """
        check_refit(self, "feature_importances_")
        model = self._get_best_estimator()
        if (importances := self._result.importances) is not None:
            return importances.mean(axis=0)
        return model.feature_importances_

    def predict_interval(self, X: MatrixLike, coverage: float = 0.9) -> np.ndarray:
        """Predict an interval for each target of a regression.

        The intervals are conformal, and wider where the out-of-fold errors were larger
        and outside the training data. See :doc:`/guide/reviewing`.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Anything that `predict` accepts.
        coverage : float, default=0.9
            The fraction of new rows whose target lies in its interval. If it is above
            ``n / (n + 1)``, for n cross-validated rows, the intervals are unbounded.

        Returns
        -------
        intervals : ndarray of shape (n_samples, 2)
            The lower and upper bounds.
        """
        check_refit(self, "predict_interval")
        model = self._get_best_estimator()
        result = self._result
        if result.interval_model is None:
            raise ValueError(
                "predict_interval needs out-of-fold predictions of one numeric target. "
                "For classes, call predict_set. Your own estimator stores them only if "
                "rows are tested twice: pass n_repeats=2, or a RepeatedKFold as cv."
            )
        predictions = np.ravel(model.predict(X))
        encoded = np.empty((len(predictions), 0))
        if result.background is not None:
            encoded = EncodedModel(model).encode_rows(X)
        return result.interval_model.predict_interval(encoded, predictions, coverage)

    def predict_set(self, X: MatrixLike, coverage: float = 0.9) -> np.ndarray:
        """Predict a conformal set of classes for each row.

        A set always holds the most probable class, so the coverage may be higher than
        requested. See :doc:`/guide/reviewing`.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Anything that `predict` accepts.
        coverage : float, default=0.9
            The least fraction of new rows whose class is in its set.

        Returns
        -------
        sets : ndarray of shape (n_samples, n_classes)
            True for the classes in each set, in the order of `classes_`.
        """
        check_refit(self, "predict_set")
        model = self._get_best_estimator()
        if self._result.set_scores is None:
            raise ValueError(
                "predict_set needs the out-of-fold probabilities of a classification "
                "in the default space, without probability=False. For regression, call "
                "predict_interval. Pass your own estimator as one of the learners of "
                "FullModelSpace."
            )
        threshold = self._result.set_scores.get_threshold(coverage)
        scores = 1 - model.predict_proba(X)
        return scores <= np.maximum(threshold, scores.min(axis=1, keepdims=True))

    def explain_predictions(self, X: MatrixLike) -> Explanation:
        """Estimate the contribution of each column of `X` to each prediction.

        The contributions are sampled Shapley values. They add up exactly to the
        prediction minus the base value. See :doc:`/guide/reviewing`.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Anything that `predict` accepts. Each row takes up to 4,000 predictions, or
            two for each column if that is more.

        Returns
        -------
        explanation : Explanation
            With the attributes `contributions`, `base_values` and `feature_names`.
        """
        check_refit(self, "explain_predictions")
        model = self._get_best_estimator()
        if self._result.background is None:
            raise ValueError(
                "explain_predictions needs a built-in space, but estimator is set. "
                "Pass it as one of the learners of FullModelSpace, or explain "
                "best_estimator_ with the shap package."
            )
        return explain_rows(EncodedModel(model), X, self._result.background)

    def summary(self) -> Summary:
        """Report on the final model.

        It gives the cross-validated score, corrected for selection and beside
        baselines; the task's usual metrics, confusion matrix and calibration; the
        members, and the best score of each learner; and the importance and treatment
        of each column. See :doc:`/guide/reviewing`.

        Returns
        -------
        summary : object
            It prints as text, and shows as HTML in a notebook.
        """
        check_is_fitted(self)
        return build_summary(self._result)

    def make_estimator(self, index: int | None = None) -> BaseEstimator:
        """Build the final model again, or any evaluated candidate.

        Parameters
        ----------
        index : int, default=None
            A row of `cv_results_`; by default the whole final model.

        Returns
        -------
        estimator : estimator
            The model, ready to be fitted.
        """
        check_is_fitted(self)
        result = self._result
        selection = result.selection
        if index is not None:
            selection = Selection.from_evaluation(result.evaluations[index])
        return result.policy.build_final_estimator(selection, result.seed)

    def make_ensemble(self, max_size: int = 15) -> BaseEstimator:
        """Combine several candidates, without searching again.

        In the default space they are those of ``selection="ensemble"``, with their
        weights. Elsewhere those statistically tied with the best count equally.

        Parameters
        ----------
        max_size : int, default=15
            The most members. Those of largest weight, or else the best, are kept.

        Returns
        -------
        ensemble : AveragingClassifier or AveragingRegressor
            The ensemble, ready to be fitted.
        """
        check_is_fitted(self)
        check_scalar(max_size, "max_size", Integral, min_val=1)
        if not (is_classifier(self) or is_regressor(self)):
            raise TypeError("Only classifiers and regressors can be averaged.")
        full = self._result.ensemble
        selection = Selection(
            full.members[:max_size], full.weights[:max_size], full.result
        )
        return self._result.policy.build_ensemble(selection, self._result.seed)
