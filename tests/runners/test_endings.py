import pytest

from farm.records.devices import Completed
from farm.runners import endings


def ended(exit_code=0, timed_out=False, log="", logcat=""):
    return Completed(exit_code, timed_out, log, {}, logcat=logcat)


@pytest.mark.parametrize(
    ("code", "name"),
    [(0, ""), (1, ""), (128, ""), (134, "SIGABRT"), (135, "SIGBUS"), (162, "signal 34"), (255, "")],
)
def test_an_exit_code_names_its_signal(code, name):
    assert endings.signal_name(code) == name


def test_a_process_that_exits_by_itself_is_not_abnormal():
    assert endings.abnormal(ended(0)) is None
    assert endings.abnormal(ended(1)) is None


def test_being_killed_for_lateness_is_a_timeout_and_not_a_crash():
    assert endings.abnormal(ended(137, timed_out=True), "invoke").status == "timeout"
    killed = endings.abnormal(ended(137), "invoke")
    assert (killed.status, killed.signal, killed.stage) == ("crashed", "SIGKILL", "invoke")
    assert "memory" in killed.message


def test_a_program_that_cannot_start_is_not_run():
    measurement = endings.abnormal(ended(126, log="sh: ./x: Exec format error\n"))
    assert measurement.status == "not-run"
    assert "Exec format error" in measurement.message


def test_a_long_log_keeps_both_ends_and_logcat():
    log = "\n".join(f"line {i} " + "x" * 5000 for i in range(1000))
    kept = endings.trimmed_log(ended(log=log, logcat="F DEBUG : #00 pc 1234 libGLES.so"))
    assert len(kept) < 100_000
    assert all(text in kept for text in ("line 0 ", "line 999 ", "920 lines left out", "libGLES"))


def test_the_reason_is_the_errors_without_noise_or_repeats():
    log = (
        "INFO: Initialized\n"
        "WARNING: something harmless\n"
        "ERROR: [model.cc:12] No such operator\n"
        "ERROR: No such operator\n"
        "E0000 00:00:1.2   16 gpu.cc:740] No adapter.\n"
    )
    assert endings.logged_reason(log) == "No such operator. No adapter."


def test_without_errors_the_reason_is_the_runtimes_own_warnings():
    log = (
        "WARNING: linker: libfoo.so: unused DT entry\n"
        "WARNING: Logging before InitGoogle() is written to STDERR\n"
        "WARNING: Read-only tensor #3 (input) has an unaligned buffer\n"
        "WARNING: This delegate only supports static-sized tensors\n"
    )
    assert endings.logged_reason(log) == "This delegate only supports static-sized tensors."
