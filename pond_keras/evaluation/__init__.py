"""How well do the methods do? Benchmarks, analyses and reports."""

from typing import TYPE_CHECKING

from pond_keras.utils.lazy import lazy_names

if TYPE_CHECKING:
    from pond_keras.evaluation.benchmarking import analyses as analyses
    from pond_keras.evaluation.benchmarking import plots as plots
    from pond_keras.evaluation.benchmarking.methods import Method as Method
    from pond_keras.evaluation.benchmarking.results import read_results as read_results
    from pond_keras.evaluation.benchmarking.results import summarize as summarize
    from pond_keras.evaluation.benchmarking.results import table as table
    from pond_keras.evaluation.benchmarking.runner import BenchmarkError as BenchmarkError
    from pond_keras.evaluation.benchmarking.runner import benchmark as benchmark
    from pond_keras.evaluation.benchmarking.scenarios import Scenario as Scenario
    from pond_keras.evaluation.benchmarking.scenarios import leave_one_out as leave_one_out
    from pond_keras.evaluation.benchmarking.scenarios import pair as pair
    from pond_keras.evaluation.benchmarking.suites import read_suites as read_suites
    from pond_keras.evaluation.benchmarking.suites import suite as suite
    from pond_keras.evaluation.held_out import Estimate as Estimate
    from pond_keras.evaluation.held_out import estimate_gain as estimate_gain
    from pond_keras.evaluation.reporting.assessment import Assessment as Assessment
    from pond_keras.evaluation.reporting.assessment import assess as assess
    from pond_keras.evaluation.reporting.page import write_report as write_report

__getattr__, __dir__, __all__ = lazy_names(
    __name__,
    {
        ".benchmarking.analyses": [],
        ".benchmarking.plots": [],
        ".benchmarking.scenarios": ["Scenario", "leave_one_out", "pair"],
        ".benchmarking.methods": ["Method"],
        ".benchmarking.results": ["read_results", "summarize", "table"],
        ".benchmarking.runner": ["BenchmarkError", "benchmark"],
        ".benchmarking.suites": ["read_suites", "suite"],
        ".held_out": ["Estimate", "estimate_gain"],
        ".reporting.assessment": ["Assessment", "assess"],
        ".reporting.page": ["write_report"],
    },
)
