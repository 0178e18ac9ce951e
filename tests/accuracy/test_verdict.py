import re
import tracemalloc

import numpy as np
import pytest

from farm.accuracy import verdict
from farm.accuracy.traits import OutputTraits
from farm.records.accuracy import OutputRule
from farm.records.tensors import Tensor
from tests.accuracy.judged import judge, sample, standard, values

STEP = 1 / 256
INT8 = OutputTraits(quantised=True, step=STEP)


def noise(level):
    return lambda data, random: data + level * random.standard_normal(data.shape, np.float32)


def changed(data, index, value):
    data = data.copy()
    data[index] = value
    return data


def kind_of(accuracy):
    assert accuracy.verdict == "mismatch", accuracy
    return next(output.kind for output in accuracy.outputs if output.kind)


def test_the_same_error_passes_where_healthy_kernels_make_it_and_fails_elsewhere():
    expected = values(1, 500)
    actual = noise(0.01)(expected, np.random.default_rng(5))
    assert judge(expected, actual, healthy=noise(0.01)).verdict == "match"
    assert kind_of(judge(expected, actual)) == "drift"


@pytest.mark.parametrize("size", [1, 2, 10, 1000])
def test_healthy_noise_is_never_a_mismatch(size):
    expected, random = values(size), np.random.default_rng(2)
    held = standard([sample(expected)], noise(1e-3))
    found = [verdict.judge(held, [sample(noise(1e-3)(expected, random))]) for _ in range(60)]
    assert [accuracy.verdict for accuracy in found].count("match") >= 59
    assert not any(accuracy.verdict == "mismatch" for accuracy in found)


def test_just_beyond_the_tolerance_is_neither_a_pass_nor_an_alarm():
    expected = np.ones(1000, np.float32)
    tolerance = judge(expected, expected, healthy=noise(0.01)).outputs[0].tolerance
    verdicts = [
        judge(expected, changed(expected, 0, 1 + share * tolerance), healthy=noise(0.01)).verdict
        for share in (0.9, 1.2, 1.6)
    ]
    assert verdicts == ["match", "inconclusive", "mismatch"]


def test_a_mismatch_says_where_and_what_tolerance_would_have_passed():
    expected = values(3, 40)
    actual = changed(expected, (2, 7), expected[2, 7] + 0.123)
    found = judge(expected, actual)
    (output,) = found.outputs
    assert (output.where, output.max_error) == ((2, 7), pytest.approx(0.123, rel=1e-4))
    assert output.snr_db == pytest.approx(10 * np.log10((expected**2).sum() / 0.123**2), abs=0.01)
    assert 0.9999 < output.cosine < 1
    atol = float(re.search(r"atol = (\S+)", found.message)[1])
    assert judge(expected, actual, rules={"y": OutputRule(atol=atol)}).verdict == "match"
    assert judge(expected, actual, rules={"y": OutputRule(atol=0.9 * atol)}).verdict == "mismatch"


def test_a_suites_rule_can_tighten_or_ignore_an_output_but_never_admits_nan():
    expected = values(50)
    assert kind_of(judge(expected, expected * 1.00001, rules={"y": OutputRule(atol=0)})) == "drift"
    assert judge(expected, expected * 1.05, rules={"y": OutputRule(rtol=0.06)}).verdict == "match"
    broken = changed(expected, 3, np.nan)
    assert kind_of(judge(expected, broken, rules={"y": OutputRule(atol=1e9)})) == "non-finite"
    ignored = {"b": OutputRule(ignore=True)}
    found = judge({"a": expected, "b": expected}, {"a": expected, "b": broken}, rules=ignored)
    assert found.verdict == "match"
    assert judge({"b": expected}, {"b": expected}, rules=ignored).verdict == "inconclusive"


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_one_value_that_is_not_finite_is_a_mismatch(value):
    found = judge(values(4, 8), changed(values(4, 8), (1, 2), value))
    assert (kind_of(found), found.outputs[0].where) == ("non-finite", (1, 2))


def test_nan_on_both_sides_is_no_pass_and_excuses_nothing_else():
    expected = changed(values(20), 0, np.nan)
    assert judge(expected, expected).verdict == "inconclusive"
    assert judge(expected, expected * 2).verdict == "mismatch"
    assert judge(np.full(4, -np.inf), np.full(4, -np.inf)).verdict == "inconclusive"


def test_minus_infinity_as_a_mask_passes_only_where_both_have_it():
    expected = changed(values(20), 0, -np.inf)
    assert judge(expected, expected).verdict == "match"
    assert judge(expected, changed(expected, 0, np.finfo("f").min)).verdict == "match"
    for value in (0, 50, np.nan):
        assert judge(expected, changed(expected, 0, value)).verdict == "mismatch"
    # As the logarithm of something that underflowed on only one side.
    assert judge(expected, changed(expected, 0, -103)).verdict == "inconclusive"


@pytest.mark.parametrize("fp16", [False, True])
@pytest.mark.parametrize("masked", [3, 90])
@pytest.mark.parametrize("constant", [-1e4, -1e9, np.finfo("f").min])
def test_suppressed_logits_widen_no_other_tolerance(constant, masked, fp16):
    expected = changed(values(100), np.s_[:masked], constant)
    assert judge(expected, expected, fp16=fp16).verdict == "match"
    assert (
        judge(expected, changed(expected, 99, 0.5 + expected[99]), fp16=fp16).verdict == "mismatch"
    )


@pytest.mark.parametrize("found", [-np.inf, -65504])
def test_fp16_may_lose_the_constant_of_a_mask_but_no_real_value(found):
    expected = changed(values(20), 0, -1e9)
    assert judge(expected, changed(expected, 0, found), fp16=True).verdict == "match"
    large = changed(values(20) * 1e4, 0, -1e5)
    assert judge(large, changed(large, 0, found), fp16=True).verdict == "mismatch"


@pytest.mark.parametrize("traits", [OutputTraits(), OutputTraits(quantised=True)])
@pytest.mark.parametrize("rows", [1, 17])
def test_a_few_scores_beside_coordinates_keep_their_own_tolerance(rows, traits):
    def rounding(data, random):
        return data * (1 + 1e-3 * random.standard_normal(data.shape))

    random = np.random.default_rng(0)
    expected = np.float32(random.uniform(0.4, 0.9, (1, rows, 3)) * [640, 640, 1])
    settings = {"healthy": rounding, "fp16": not traits.quantised, "traits": traits}
    assert judge(expected, np.float32(rounding(expected, random)), **settings).verdict == "match"
    assert judge(expected, expected * np.float32([1, 1, 0.6]), **settings).verdict == "mismatch"


def test_a_zeroed_channel_is_proved_however_noisy_the_model():
    expected = np.float32(np.random.default_rng(0).uniform(0.2, 0.8, (1, 17, 3)))
    settings = {"healthy": noise(0.3), "traits": OutputTraits(quantised=True, decided=True)}
    found = judge(expected, changed(expected, np.s_[..., 2], 0), **settings)
    assert kind_of(found) == "zeros" and "index 2 of axis 2" in found.message


def test_one_output_of_three_that_is_all_zeros():
    expected = {name: values(30, seed=seed) for seed, name in enumerate("abc")}
    found = judge(expected, expected | {"b": np.zeros(30, np.float32)}, fp16=True)
    assert [output.kind for output in found.outputs] == [None, "zeros", None]
    assert "'b' is all zeros" in found.message


def test_the_first_four_values_right_and_the_rest_zero():
    found = judge(values(1, 64), changed(values(1, 64), np.s_[0, 4:], 0))
    assert kind_of(found) == "zeros"
    assert "after the first 4 of its 64" in found.message


def test_an_earlier_samples_result_is_stale():
    references = [sample(values(30, seed=seed)) for seed in range(3)]
    found = verdict.judge(standard(references), [references[0], references[1], references[1]])
    assert (kind_of(found), found.outputs[0].sample) == ("stale", 2)
    assert "result for sample 2" in found.message


def test_outputs_are_bound_by_name_and_a_swap_is_named():
    a, b = values(8, seed=1), values(8, seed=2)
    assert judge({"a": a, "b": b}, {"b": b, "a": a}).verdict == "match"
    found = judge({"a": a, "b": b}, {"a": b, "b": a})
    assert kind_of(found) == "permuted"
    assert "holds the values of 'b'" in found.message


def test_another_layout_or_order_is_permuted():
    expected = values(1, 5, 6, 3)
    found = judge(expected, expected.transpose(0, 3, 1, 2).reshape(expected.shape))
    assert kind_of(found) == "permuted"
    assert "[1, 3, 5, 6]" in found.message
    assert kind_of(judge(expected, np.roll(expected, 1))) == "permuted"
    assert kind_of(judge(values(50_000), values(50_000, seed=1))) == "drift"


@pytest.mark.parametrize("actual", [values(4, 2), values(2, 4).astype(float), {"z": values(2, 4)}])
def test_another_shape_type_or_name(actual):
    assert kind_of(judge(values(2, 4), actual)) == "shape"


def test_a_shape_that_rounding_changes_on_the_desktop_proves_nothing():
    found = judge(values(5), values(5)[:4], healthy=lambda data, _: data[:4])
    assert found.verdict == "inconclusive"


def test_outputs_that_no_input_moves_are_inconclusive_unless_wrong():
    held = standard([sample(values(8))] * 3)
    found = verdict.judge(held, held.reference)
    assert (found.verdict, found.constant) == ("inconclusive", True)
    assert verdict.judge(held, [sample(values(8) + 1)] * 3).verdict == "mismatch"


def test_scores_are_not_hidden_by_the_noise_of_pixel_coordinates():
    scale = np.array([300] * 4 + [0.2] * 4, np.float32)[:, None]
    expected = np.abs(values(1, 8, 400)) * scale
    actual = changed(expected, np.s_[0, 5], expected[0, 5] / 2)
    assert judge(expected, expected.astype(np.float16).astype("f"), fp16=True).verdict == "match"
    assert judge(expected, actual, fp16=True).outputs[0].where[1] == 5
    assert judge(expected, actual, fp16=True).verdict == "mismatch"


def test_the_far_tail_of_a_sigmoid_needs_no_precision():
    expected = changed(np.full((64, 64), 1e-19, np.float32), np.s_[:32], 0.9)
    assert judge(expected, changed(expected, np.s_[32:], 0)).verdict == "match"


def test_a_desktop_run_that_overflowed_in_fp16_widens_no_tolerance():
    found = judge(values(40), values(40) * 0.1, healthy=lambda data, _: data * 0.1, fp16=True)
    assert found.verdict == "mismatch"


def test_text_that_a_runner_rounded_is_allowed_its_rounding():
    held, printed = standard([sample(values(99) / 50)]), (values(99) / 50).round(4)
    assert verdict.judge(held, [sample(printed)]).verdict == "mismatch"
    assert verdict.judge(held, [sample(printed, resolution=1e-4)]).verdict == "match"


@pytest.mark.parametrize(
    "data", [np.arange(6) + 2**60, np.arange(6) % 2 == 0, np.array([b"a", b"b", b"c"], object)]
)
def test_labels_flags_and_text_must_be_equal(data):
    assert judge(data, data.copy()).verdict == "match"
    found = judge(data, changed(data, 1, data[0]))
    assert (found.verdict, found.outputs[0].where) == ("mismatch", (1,))


@pytest.mark.parametrize("data", [np.float32(3), np.zeros((0, 4), "f"), values(6) * (1 + 2j)])
def test_scalars_empty_and_complex_outputs(data):
    assert judge(data, data).verdict == "match"
    assert judge(data, data * 2).verdict == ("mismatch" if data.size else "match")


def test_a_factor_that_does_not_explain_the_wrong_value_is_not_named():
    expected = np.float32([600, 300, 500, 0.5])
    found = judge(
        expected, changed(expected * np.float32(1.002), 3, 0.25), healthy=noise(1e-3), fp16=True
    )
    assert kind_of(found) == "drift" and "times" not in found.message


def softmax(logits):
    """In uint8, whose differences wrap around if they are taken carelessly."""
    return (np.exp(logits) / np.exp(logits).sum() / STEP).round().clip(0, 255).astype(np.uint8)


def quantised(references, actuals, healthy, **settings):
    held = standard([sample(r, scale=STEP) for r in references], healthy, INT8, **settings)
    return verdict.judge(held, [sample(actual, scale=STEP) for actual in actuals])


def test_a_noisy_softmax_passes_with_many_steps_of_error_but_not_with_a_lost_sum():
    logits = np.array([2.0, 1.7, 0, -1, -1, -2])
    expected, moved = softmax(logits), softmax(logits + np.array([-0.3, 0.3, 0, 0, 0, 0]))

    def healthy(_, random):
        return softmax(logits + 0.3 * random.standard_normal(6))

    found = quantised([expected], [moved], healthy)
    assert found.verdict == "match"
    assert found.outputs[0].steps == np.abs(moved.astype(int) - expected).max() > 25
    assert quantised([expected], [(moved * 0.9).round().astype("B")], healthy).verdict == "mismatch"


def test_a_few_steps_always_pass():
    expected = softmax(np.array([2.0, 1.7, 1, 1, 0.5]))
    actual = (expected + np.array([3, -2, 1, 0, 2])).astype(np.uint8)
    assert quantised([expected], [actual], lambda data, _: data).verdict == "match"


def test_a_known_fault_is_proved_inside_a_wide_tolerance():
    random = np.random.default_rng(0)
    expected = random.integers(60, 200, 40).astype(np.uint8)
    mishandled, unexplained = (noise(6)(expected, random).astype(np.uint8) for _ in range(2))
    wrong, right = ((sample(data, scale=STEP),) for data in (mishandled, expected))
    known = [verdict.Mistake("the input is transposed", wrong, right)]
    assert quantised([expected], [unexplained], noise(6), mistakes=known).verdict == "match"
    found = quantised([expected], [mishandled], noise(6), mistakes=known)
    assert kind_of(found) == "permuted"
    assert "when the input is transposed" in found.message
    harmless = [verdict.Mistake("an unused input is transposed", wrong, wrong)]
    assert quantised([expected], [mishandled], noise(6), mistakes=harmless).verdict == "match"


def test_a_large_output_is_judged_to_its_last_value_without_copies():
    expected = np.random.default_rng(0).random(5_000_001, np.float32)
    held = standard([sample(expected)], runs=1)
    actual = (Tensor("y", changed(expected, -1, 2)),)
    tracemalloc.start()
    found = verdict.judge(held, [actual])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (found.verdict, found.outputs[0].where) == ("mismatch", (5_000_000,))
    assert peak < expected.nbytes


def test_a_match_says_what_size_of_error_it_rules_out():
    expected = values(200)
    for level, percent in ((1e-5, 0.01), (0.02, 2)):
        actual = noise(level)(expected, np.random.default_rng(3))
        found = judge(expected, actual, healthy=noise(level))
        assert (found.verdict, found.outputs[0].ruled_out_percent) == ("match", percent)
        assert f"scale of {percent:g}% or more" in found.ruled_out
        scaled = actual * np.float32(1 - percent / 100)
        assert judge(expected, scaled, healthy=noise(level)).verdict != "match"
    assert "any error" in judge(expected, expected).ruled_out


def test_agreement_within_noise_that_would_hide_a_fault_is_no_match_unless_it_is_exact():
    expected = {"sharp": values(50), "blunt": np.float32([4, 5])}

    def healthy(data, random):
        return noise(0.5 if data.size == 2 else 0.001)(data, random)

    actual = expected | {"blunt": np.float32([4.3, 4.8])}
    found = judge(expected, actual, healthy=healthy)
    assert [output.verdict for output in found.outputs] == ["match", "inconclusive"]
    assert (found.verdict, found.constant, found.ruled_out) == ("inconclusive", False, "")
    assert "could not have seen a tenth off the scale" in found.message
    assert "Give real inputs" in found.message
    assert judge(expected, expected, healthy=healthy).verdict == "match"
    rules = {"blunt": OutputRule(atol=1)}
    assert judge(expected, actual, healthy=healthy, rules=rules).verdict == "match"


def test_samples_that_differ_by_less_than_their_noise_could_hide_a_stale_output():
    random = np.random.default_rng(4)
    references = [sample(noise(0.005)(values(300), random)) for _ in range(3)]
    actual = [sample(noise(0.01)(one[0].data, random)) for one in references]
    found = verdict.judge(standard(references, noise(0.01)), actual)
    assert (found.verdict, found.constant) == ("inconclusive", False)
    assert "could not have seen a stale output" in found.message


def test_a_gain_with_an_offset_is_named_and_one_result_for_all_samples_is_not_called_stale():
    references = [sample(values(30, seed=seed)) for seed in range(3)]
    held = standard(references)
    found = verdict.judge(held, [sample(one[0].data * 0.7 + 0.25) for one in references])
    assert kind_of(found) == "drift" and "times 0.7 plus 0.25" in found.message
    found = verdict.judge(held, [sample(values(30) * 0.7 + 0.25)] * 3)
    assert kind_of(found) == "drift" and "stale" not in found.message


def test_one_column_that_is_exactly_scaled_is_proved_however_noisy_the_model():
    expected = np.random.default_rng(0).integers(40, 200, (17, 3)).astype(np.uint8)
    actual = (expected * [1, 1, 0.8]).round().astype(np.uint8)
    found = quantised([expected], [actual], lambda d, random: noise(25)(d, random).clip(0, 255))
    assert kind_of(found) == "drift" and "times 0.8 at index 2" in found.message


def test_a_kernel_that_truncates_is_no_mismatch():
    expected = np.random.default_rng(0).integers(1, 30, 200).astype(np.uint8)
    found = quantised([expected] * 3, [expected - 1] * 3, lambda data, _: data)
    assert found.verdict != "mismatch"
    assert quantised([expected], [expected + 3], lambda data, _: data).verdict == "mismatch"


def test_a_zero_point_that_is_one_too_high_is_no_truncation():
    expected = np.zeros(1000, np.uint8)
    expected[:3] = 200, 40, 15
    assert quantised([expected], [expected + 1], lambda data, _: data).verdict == "mismatch"


def test_a_lone_output_of_a_few_steps_cannot_rule_out_a_wrong_scale():
    expected = np.random.default_rng(0).integers(0, 12, 200).astype(np.uint8)
    scaled = (expected * 0.9).round().astype(np.uint8)
    assert quantised([expected], [scaled], lambda data, _: data).verdict == "inconclusive"


def test_a_lone_map_of_negligible_probabilities_cannot_rule_out_an_offset():
    """So looks a text detector on a picture without text."""
    expected = np.zeros((256, 256), np.float32)
    expected[::40, ::40] = 2e-7
    offset = np.sqrt(np.mean(expected**2)) / 10
    accuracy = judge(expected, expected + offset, traits=OutputTraits(squashed=True))
    assert accuracy.verdict == "inconclusive" and "an offset" in accuracy.message


def test_a_mistake_that_gives_nan_predicts_no_output():
    expected = values(400)
    healthy = noise(0.01)(expected, np.random.default_rng(5))
    void = verdict.Mistake("the mask is wrong", (sample(expected * np.nan),), (sample(expected),))
    settings = {"healthy": noise(0.01), "traits": OutputTraits(quantised=True), "mistakes": [void]}
    assert judge(expected, healthy, **settings).verdict == "match"
