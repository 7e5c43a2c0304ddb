import keras
import numpy as np
import pytest
import tiny
from keras import ops
from numpy.testing import assert_allclose

from pond_keras import backbones
from pond_keras.backbones.lean_layers import BatchNormalization, Dropout
from pond_keras.backbones.spectral import Descriptors

every_encoder = pytest.mark.parametrize(
    "encoder",
    [
        backbones.ConvEncoder,
        backbones.FilterBankEncoder,
        backbones.PatchTransformer,
        backbones.SpectralEncoder,
    ],
)
pytestmark = pytest.mark.one_backend


@every_encoder
@pytest.mark.parametrize("shape", [(1, 1), (2, 45), (19, 3), (257, 2), (5120, 1)])
def test_any_window_has_finite_features_and_gradients(encoder, shape):
    x = np.random.default_rng(0).normal(size=(3, *shape)).astype("float32")
    x[0] = 1
    layer, x = encoder(seed=0), ops.convert_to_tensor(x)
    features = ops.convert_to_numpy(layer(x))
    assert features.shape == layer.compute_output_shape(x.shape)
    assert_allclose(ops.convert_to_numpy(layer(x[1:2])), features[1:2], atol=1e-4)
    # A prompt learns through the gradient at the input.
    slope = ops.grad(lambda x: ops.sum(layer(x, training=True) ** 2))(x)
    assert np.isfinite(features).all()
    assert np.isfinite(ops.convert_to_numpy(slope)).all()


@every_encoder
def test_a_config_rebuilds_the_same_encoder_and_the_seed_tells_two_apart(encoder):
    x = np.random.default_rng(0).normal(size=(2, 19, 3)).astype("float32")
    layers = encoder(seed=0), encoder.from_config(encoder(seed=0).get_config()), encoder(seed=1)
    first, rebuilt, other = (ops.convert_to_numpy(layer(x)) for layer in layers)
    assert np.array_equal(first, rebuilt)
    assert not np.allclose(first, other)


def test_descriptors_equal_numpy():
    x = np.random.default_rng(0).gamma(2, size=(1, 64, 2)).astype("float32")
    descriptors = ops.convert_to_numpy(Descriptors(bands=1)(x))[0]
    z = (x[0] - x[0].mean(0)) / x[0].std(0)
    slope, level = np.diff(z, axis=0, prepend=z[:1]), np.log(x[0].std(0))
    spectrum = np.fft.rfft(z * np.sin(np.pi * (np.arange(64)[:, None] + 0.5) / 64), axis=0) / 64
    expected = [
        x[0].mean(0),
        level,
        level - level.mean(),
        np.mean(z**3, 0),
        np.log(np.mean(z**4, 0) + 0.1),
        np.mean(slope**3, 0) / slope.std(0) ** 3,
        np.log(np.sum(np.abs(spectrum[1:]) ** 2, 0) + 1e-3),
        np.corrcoef(z.T)[0, 1:],
    ]
    assert_allclose(descriptors, np.concatenate(expected), atol=1e-3)


@pytest.mark.parametrize("length", [2, 7, 16])
def test_pooling_equals_keras_layer(length):
    x = np.random.default_rng(0).normal(size=(2, length, 3)).astype("float32")
    encoder = backbones.ConvEncoder([4], [3], [1], envelope=False, max_pool=True, seed=0)
    features = encoder(x)
    convolution, normalization = encoder.network.layers[1:]
    expected = keras.layers.MaxPooling1D(2)(ops.relu(normalization(convolution(x))))
    assert_allclose(*map(ops.convert_to_numpy, (features, ops.mean(expected, 1))), atol=1e-6)


def test_senseless_settings_are_refused():
    with pytest.raises(ValueError, match="as many filters as kernel sizes"):
        backbones.ConvEncoder(filters=[8])
    with pytest.raises(ValueError, match="4 heads divide, got 6"):
        backbones.PatchTransformer(width=6)
    with pytest.raises(TypeError, match="Keras model or layer"):
        backbones.JoinedEncoder([backbones.ConvEncoder])


@pytest.mark.parametrize("affine", [True, False])
@pytest.mark.parametrize("shape", [(6, 3), (4, 5, 3)])
def test_batch_normalization_equals_that_of_keras(shape, affine):
    x = np.random.default_rng(0).normal(2, 3, shape).astype("float32")
    settings = {"center": affine, "scale": affine}
    stock = keras.layers.BatchNormalization(momentum=0.9, epsilon=1e-5, **settings)
    found = []
    for layer in (BatchNormalization(**settings), stock):
        layer.build(shape)
        layer.set_weights([weight + 0.5 for weight in layer.get_weights()])
        outputs = [layer(x, training=True), layer(x), *layer.weights]
        found.append(np.concatenate([ops.convert_to_numpy(each).ravel() for each in outputs]))
    np.testing.assert_allclose(*found, atol=1e-5)


def test_dropout_keeps_the_mean_and_draws_anew_in_training_only():
    layer, x = Dropout(0.2), np.ones((100, 50), "float32")
    first, second = (ops.convert_to_numpy(layer(x, training=True)) for _ in range(2))
    assert_allclose(np.unique(first), [0, 1.25])
    assert abs(first.mean() - 1) < 0.03 and (first != second).any()
    assert_allclose(ops.convert_to_numpy(layer(x)), x)


def test_descriptors_have_finite_gradient_for_silent_frames():
    layer, x = Descriptors(2, frame=8, segments=4), np.zeros((1, 32, 1), np.float32)
    x[0, :4, 0] = [1, -1, 2, -2]
    layer(x)
    assert np.isfinite(tiny.gradient(lambda x: ops.sum(layer(x)), x)).all()
