import subprocess
import sys

import pytest


def means(result, figure):
    return {name: own[figure]["mean"] for name, own in result["summary"].items()}


def test_the_learner_and_replay_remember_what_finetuning_forgets(measure, blobs, tmp_path):
    baselines = [f"--baseline={name}" for name in ("finetune", "replay", "lda", "river-bayes")]
    training = ["--set=learning_rate=0.01", "--set=step_size=8"]
    scores = means(measure("split", blobs, *baselines, *training, all_plots=True), "accuracy")
    assert scores.pop("finetune") < 60
    assert min(scores.values()) > 90
    for plot in ("retention", "growth"):
        assert (tmp_path / f"split-blobs-{plot}.png").read_bytes().startswith(b"\x89PNG")


def test_a_daemon_scores_as_the_learner_in_process_does(measure, blobs):
    [alone] = measure("split", blobs, "--seeds=1")["runs"]
    [served] = measure("split", blobs, "--seeds=1", "--daemon", "--batch-size=10")["runs"]
    for figure in ("accuracy", "accuracy_best_expert", "accuracy_head_only", "experts"):
        assert served["figures"][figure] == alone["figures"][figure]
    assert served["traces"]["earliest"] == alone["traces"]["earliest"]
    assert served["figures"]["metrics_mismatches"] == served["figures"]["predictions_failed"] == 0


def test_resume_reuses_only_the_runs_that_match(invoke, blobs):
    arguments = ["shuffled", blobs, "--fraction=0.1"]
    first = invoke(*arguments)
    again = invoke(*arguments, "--resume")
    assert "seed 0: kept" in again.stderr
    assert again.stdout == first.stdout
    more = invoke(*arguments, "--resume", "--seeds=0,1")
    assert "seed 0: kept" in more.stderr
    assert "seed 1: done" in more.stderr
    assert "±" in more.stdout
    assert "kept" not in invoke(*arguments, "--resume", "--set=ridge=0.5").stderr
    assert "kept" not in invoke(*arguments, "--resume", "--validation").stderr


def test_a_sweep_adds_a_contender_for_each_other_value(measure, blobs):
    result = measure("shuffled", blobs, "--fraction=0.05", "--sweep=buffer_capacity=32,64")
    capacities = {
        each["name"]: each["settings"]["buffer_capacity"] for each in result["contenders"]
    }
    assert capacities == {"default": 64, "default buffer_capacity=32": 32}


def test_a_table_with_categories_and_gaps_is_streamed_whole(measure, tmp_path):
    rows = [f"{n % 7 or ''},{'red' if n // 10 % 2 else 'blue'},{n // 10 % 2}" for n in range(41)]
    (tmp_path / "rows.csv").write_text("\n".join(["size,colour,label", *rows]))
    baselines = [
        f"--baseline={name}" for name in ("last-label", "river-forest", "river-knn", "lda")
    ]
    scores = means(measure("prequential", tmp_path / "rows.csv", *baselines), "prequential")
    assert scores["last-label"] == 90
    assert min(scores[name] for name in ("default", "river-knn", "lda")) > 75


@pytest.mark.parametrize(
    ("argument", "cause"),
    [
        ("--set=colour=red", "unknown setting 'colour'"),
        ("--set=ridge", "SETTING=VALUE"),
        ("--sweep=step_size=10,many", "step_size must be a whole number"),
        ("--set=seed=1", "--seeds"),
        ("--seeds=one", "not a valid integer"),
        ("--baseline=svm", "choose from finetune"),
        ("--device=abacus", "unknown device"),
    ],
)
def test_a_bad_option_is_named(invoke, blobs, argument, cause):
    result = invoke("split", blobs, argument)
    assert result.exit_code != 0
    assert cause in result.stderr


def test_help_does_not_import_torch():
    check = "import sys, sedem_stream.cli.commands.bench; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check], check=False).returncode == 0
