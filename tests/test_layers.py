import keras
import numpy as np
import pytest
import tiny
from hypothesis import given
from hypothesis import strategies as st
from keras import ops
from numpy.testing import assert_allclose, assert_array_equal

from pond_keras import layers, losses, metrics

pytestmark = pytest.mark.usefixtures("quick_compile")

X = np.random.default_rng(0).normal(2, 3, (4, 19, 3)).astype("float32")


def run(layer, *inputs, **options):
    inputs = keras.tree.map_structure(ops.convert_to_tensor, inputs)
    return keras.tree.map_structure(ops.convert_to_numpy, layer(*inputs, **options))


def randomized(layer, shape):
    layer.build(shape)
    rng = np.random.default_rng(1)
    layer.set_weights([rng.normal(0, 0.1, weight.shape) for weight in layer.weights])
    return layer


@pytest.mark.one_backend
@given(st.integers(1, 40), st.integers(1, 12), st.integers(1, 12))
def test_patches_are_the_fewest_slices_that_cover_the_window(length, first, second):
    stride, size = sorted([first, second])
    x = np.arange(1.0, 2 * length * 3 + 1, dtype="float32").reshape(2, length, 3)
    padded = np.pad(x, [(0, 0), (0, size), (0, 0)])
    starts = [start for start in range(0, length, stride) if start - stride + size < length] or [0]
    expected = np.stack([padded[:, start : start + size].reshape(2, -1) for start in starts], 1)
    layer = layers.Patching(size, stride)
    assert_array_equal(run(layer, x), expected)
    assert layer.compute_output_shape(x.shape) == expected.shape


@pytest.mark.one_backend
@pytest.mark.parametrize("size, stride", [(4, 5), (4, 0), (0, None)])
def test_patching_refuses_to_skip_samples(size, stride):
    with pytest.raises(ValueError, match="0 < stride <= size"):
        layers.Patching(size, stride)


def test_instance_normalization_equals_numpy():
    x = np.concatenate([X[..., :2], np.full_like(X[..., :1], 9.81)], axis=-1)
    mean, scale = x.mean(1, keepdims=True), np.sqrt(x.var(1, keepdims=True) + 1e-4)
    normalized, statistics = run(layers.InstanceNormalization(return_statistics=True), x)
    assert_allclose(normalized, (x - mean) / scale, atol=1e-3)
    assert_allclose(statistics, np.hstack([mean[:, 0], np.log(scale[:, 0])]), atol=1e-5)


def test_instance_normalization_takes_raw_counts_under_float16():
    layer = layers.InstanceNormalization(dtype="mixed_float16")
    assert_allclose(run(layer, 1e5 + 10 * X), run(layers.InstanceNormalization(), X), atol=1e-2)


def test_standardization_serves_any_unit_and_a_constant_channel():
    x = X * np.float32([1e-9, 1e6, 0]) + np.float32([0, 0, 0.1])
    layer = layers.Standardization()
    layer.build(x.shape)
    layer.adapt([x[:1], x[1:]])
    expected = (X - X.mean((0, 1))) / X.std((0, 1)) * [1, 1, 0]
    assert_allclose(run(layer, x), expected, atol=1e-5)


@pytest.mark.parametrize("shape", [(4, 5, 3), (5, 3)])
def test_a_prompt_goes_in_front(shape):
    prompt = np.random.default_rng(1).normal(size=shape).astype("float32")
    expected = np.concatenate([np.broadcast_to(prompt, (4, 5, 3)), X], axis=1)
    assert_array_equal(run(layers.PromptConcatenation(), [prompt, X]), expected)


def test_a_channel_prompt_can_undo_a_linear_shift():
    matrix, offset = np.float32([[0, 2, 0], [-1, 0, 0], [0, 0, 1]]), np.float32([1, 2, 3])
    inverse = np.linalg.inv(matrix)
    prompt = np.vstack([inverse - np.eye(3), -offset @ inverse]).astype("float32")
    assert_allclose(run(layers.ChannelPrompt(), [prompt, X @ matrix + offset]), X, atol=1e-5)


def test_each_source_has_its_own_generator():
    layer = randomized(layers.PromptGenerator((5, 3), sources=3, units=2), X.shape)
    for source in range(3):
        first, first_bias, second, bias = (weight[source] for weight in layer.get_weights())
        expected = np.tanh(X.reshape(4, -1) @ first + first_bias) @ second / 2 + bias
        prompts = run(layer, X, source=ops.convert_to_tensor(source))
        assert_allclose(prompts, expected.reshape(4, 5, 3), atol=1e-5)


@pytest.mark.one_backend
def test_a_generator_refuses_a_source_that_it_lacks():
    with pytest.raises(ValueError, match="source to be at least 0 and at most 2, got 3"):
        layers.PromptGenerator((5, 3), sources=3)(X, source=3)


def test_the_router_starts_even_and_weighs_by_softmax():
    outputs = np.random.default_rng(2).normal(size=(4, 3, 6)).astype("float32")
    assert_allclose(run(layers.MoERouter(), [X, outputs]), outputs.mean(axis=1), atol=1e-6)
    layer = randomized(layers.MoERouter(), [X.shape, outputs.shape])
    kernel, bias = layer.get_weights()
    weights = np.exp(X.reshape(4, -1) @ kernel + bias)
    expected = np.einsum("be,beu->bu", weights / weights.sum(1, keepdims=True), outputs)
    assert_allclose(run(layer, [X, outputs]), expected, atol=1e-5)


def test_reversal_keeps_the_value_and_turns_the_gradient():
    layer = layers.GradientReversal(0.5)
    assert_array_equal(run(layer, X), X)
    assert_allclose(tiny.gradient(lambda x: ops.sum(layer(x) ** 2), X), -X)
    strength = keras.Variable(2.0, trainable=False)
    assert_allclose(tiny.gradient(lambda x: ops.sum(layer(x, strength=strength)), X), -2)


def test_a_model_of_ones_own_trains_and_saves_with_every_layer_and_loss(tmp_path):
    keras.utils.set_random_seed(0)
    x = keras.Input((19, 3))
    normalized, statistics = layers.InstanceNormalization(return_statistics=True, epsilon=0.1)(x)
    prompt = layers.PromptGenerator((4, 3), sources=2, units=3, seed=0)(x, source=1)
    prompted = layers.PromptConcatenation()([prompt, layers.ChannelPrompt()([prompt, normalized])])
    patches = keras.layers.Flatten()(layers.Patching(6, 4)(prompted))
    features = keras.layers.Dense(4)(ops.concatenate([patches, statistics], axis=-1))
    experts = keras.layers.Reshape((2, 3))(keras.layers.Dense(6)(features))
    outputs = {
        "label": layers.MoERouter()([x, experts]),
        "prompt": prompt,
        "domain": keras.layers.Dense(2)(layers.GradientReversal(0.1)(features)),
    }
    model = keras.Model(x, outputs)
    loss = {
        "label": losses.FidelityLoss(),
        "prompt": losses.DiscriminationLoss(temperature=1.0),
        "domain": losses.DomainAdversarialLoss(),
    }
    model.compile(keras.optimizers.Adam(0.02), loss, metrics={"label": metrics.MacroF1()})
    data = tiny.windows({0: 12, 1: 12}, classes=(0, 1, 2))
    y = {"label": data.y, "prompt": data.domain, "domain": data.domain}
    before = model.get_weights()
    history = model.fit(data.x, y, batch_size=24, epochs=30, verbose=0).history
    assert not any(np.array_equal(*pair) for pair in zip(before, model.get_weights(), strict=True))
    assert history["label_macro_f1"][-1] == 1
    assert history["prompt_loss"][-1] < history["prompt_loss"][0]

    model.save(tmp_path / "own.keras")
    loaded = keras.saving.load_model(tmp_path / "own.keras")
    scores = [each.evaluate(data.x, y, verbose=0, return_dict=True) for each in (model, loaded)]
    assert scores[1] == pytest.approx(scores[0])


@pytest.mark.one_backend
def test_a_config_holds_defaults_as_resolved():
    assert layers.Patching(4).get_config()["stride"] == 4
    config = layers.PromptGenerator((5, 3)).get_config()
    assert (config["prompt_shape"], config["sources"], config["units"]) == ([5, 3], 1, 5)
