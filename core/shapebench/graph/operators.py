"""Families of operators."""


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


BROADCASTING = _names(
    "Add Sub Mul Div Mod Pow And Or Xor Equal Less Greater LessOrEqual GreaterOrEqual Where Min Max"
    " Sum Mean BitShift BitwiseAnd BitwiseOr BitwiseXor"
)
ELEMENTWISE = BROADCASTING | _names(
    "Abs Acos Acosh Asin Asinh Atan Atanh BitwiseNot Cast Ceil Celu Clip Cos Cosh Elu Erf Exp Floor"
    " Gelu HardSigmoid HardSwish IsInf IsNaN LeakyRelu Log Mish Neg Not PRelu Reciprocal Relu Round"
    " Selu Shrink Sigmoid Sign Sin Sinh Softplus Softsign Sqrt Swish Tan Tanh ThresholdedRelu"
)
REDUCING = frozenset(
    f"Reduce{kind}" for kind in _names("Sum Mean Max Min Prod L1 L2 LogSum LogSumExp SumSquare")
)
RESHAPING = _names("Reshape Flatten Squeeze Unsqueeze")
UNPACKING = _names("SequenceAt ConcatFromSequence OptionalGetElement")
COPYING = RESHAPING | _names(
    "Cast CenterCropPad Compress Concat ConstantOfShape DepthToSpace Expand Gather GatherElements"
    " GatherND Identity Pad ScatterElements ScatterND Shape Size Slice SpaceToDepth Split Tile"
    " Transpose Trilu"
)
"""These do no arithmetic."""

SAME_AS_INPUT = _names(
    "GroupNormalization MeanVarianceNormalization LayerNormalization SimplifiedLayerNormalization"
    " com.microsoft.Gelu com.microsoft.FastGelu com.microsoft.QuickGelu"
)
"""These have no shape rule at some opset. Their first output is typed like their input."""

TYPED_BY = {"com.microsoft.GatherBlockQuantized": 2, "com.microsoft.QEmbedLayerNormalization": 8}
"""The operand, a scale, whose type the first output has."""

SIZED_BY: dict[str, tuple[int, ...]] = {
    **dict.fromkeys(_names("NonZero Unique ConstantOfShape If StringSplit"), (0,)),
    **dict.fromkeys(_names("StringNormalizer ImageDecoder"), (0,)),
    **dict.fromkeys(_names("HannWindow HammingWindow BlackmanWindow MelWeightMatrix"), (0, 1)),
    **dict.fromkeys(_names("Reshape Expand Tile TopK OneHot Compress Split"), (1,)),
    **dict.fromkeys(_names("Squeeze Unsqueeze Upsample AffineGrid CenterCropPad"), (1,)),
    **dict.fromkeys(REDUCING, (1,)),
    **dict.fromkeys(_names("Slice Resize Col2Im DFT"), (1, 2, 3, 4)),
    **dict.fromkeys(_names("Pad STFT"), (1, 3)),
    **dict.fromkeys(_names("Range com.microsoft.Range"), (0, 1, 2)),
    **dict.fromkeys(_names("com.microsoft.Unique com.microsoft.Tokenizer"), (0,)),
    **dict.fromkeys(_names("com.microsoft.Pad com.microsoft.ExpandDims"), (1,)),
    "MaxUnpool": (2,),
    "NonMaxSuppression": (0, 1, 2, 3, 4),
    "com.microsoft.CropAndResize": (3,),
    "com.microsoft.GroupQueryAttention": (6,),
    "com.microsoft.RemovePadding": (1,),
}
"""The operands whose values decide an operator's output sizes."""

ORDERING = ("Greater", "GreaterOrEqual", "Less", "LessOrEqual")
