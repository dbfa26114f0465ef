"""Repairs of how FDY-SED repeats, stores and resumes its runs."""

import inspect

from desed_plugins.hosts.fdy_sed.code import ScriptCode
from desed_plugins.hosts.fdy_sed.naming import FolderCall
from desed_plugins.hosts.fdy_sed.series import Series
from desed_plugins.hosts.fdy_sed.training import MODELS
from desed_plugins.hosts.fixes import DoesNotFit, Fix, Patches, replace, wrap


def earlier_results_kept(code: ScriptCode, series: Series) -> Patches:
    """Each run and each test gets a new folder. No earlier one is deleted or written over."""
    FolderCall.check_fits(code.get(code.outline.folder_maker))
    yield code.wrapped(code.outline.folder_maker, series.make_folder)
    yield replace(series, "makes_folders", True)


def each_repeat_seeded(code: ScriptCode, series: Series) -> Patches:
    """The script trains --repeats times, not 16, each with the next seed, which Python's random gets too."""
    FolderCall.check_fits(code.get(code.outline.folder_maker))
    yield code.wrapped(code.outline.main, series.main, "that does one run")


def best_weights_copied(code: ScriptCode, series: Series) -> Patches:
    """The best weights are those of the best epoch, not of the last, and are saved at once."""
    yield wrap(_keeper_of_best_models(code), "update", series.end_epoch)
    yield replace(series, "sees_epochs_end", True)


def killed_runs_resume(code: ScriptCode, series: Series) -> Patches:
    """last.ckpt is written at the start and after every epoch, and the same command goes on from it."""
    FolderCall.check_fits(code.get(code.outline.folder_maker))
    _keeper_of_best_models(code)
    if not code.outline.validation:
        raise DoesNotFit("the script has no function that validates")
    yield replace(series, "can_resume", True)


def _keeper_of_best_models(code: ScriptCode) -> type:
    """The class that FDY-SED calls BestModels."""
    wanted = {f"{model}_best_{what}" for model in MODELS for what in ("state_dict", "val_metric")}
    classes = (it for namespace in code.namespaces for it in namespace.values() if isinstance(it, type))
    for it in classes:
        if inspect.isfunction(update := vars(it).get("update")) and wanted <= set(update.__code__.co_names):
            return it
    raise DoesNotFit("the script does not keep its best models as FDY-SED does")


SERIES_REPAIRS: tuple[Fix, ...] = (
    each_repeat_seeded,
    earlier_results_kept,
    killed_runs_resume,
    best_weights_copied,
)
