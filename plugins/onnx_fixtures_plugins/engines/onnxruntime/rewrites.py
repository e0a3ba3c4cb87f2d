"""The rewrites of onnxruntime's optimizer, by the names under which it turns them off.

It passes over a name that its release does not have.
"""

# One that builds on the result of another comes before it.
_FUSIONS = """
    EmbedLayerNormFusion AttentionFusion BiasSkipLayerNormFusion SkipLayerNormFusion GroupQueryAttentionFusion
    BiasGeluFusion BiasDropoutFusion BiasSoftmaxFusion ConvAddActivationFusion ConvActivationFusion
    GemmActivationFusion MatMulActivationFusion DynamicQuantizeMatMulFusion MatMulIntegerToFloatFusion
    MatMulNBitsFusion DQMatMulNBitsFusion MatMulScaleFusion MatmulTransposeFusion MatMulAddFusion
    GeluApproximation FastGeluFusion QuickGeluFusion SwiGluFusion GeluFusionL2 GeluFusionL1 GeluFusion
    SimplifiedLayerNormFusion LayerNormFusionL2 LayerNormFusionL1 LayerNormFusion GatherSliceToSplitFusion
    GatherToSliceFusion ReshapeFusion SliceConcatToSpaceToDepthFusion
"""
_RULES = """
    CastChainElimination CastElimination ClipQuantRewrite ConvAddFusion ConvBNFusion ConvMulFusion
    DivMulFusion EliminateDropout EliminateIdentity EliminateSlice ExpandElimination FuseReluClip
    GemmSumFusion GemmTransposeFusion LabelEncoderFusion MatMul_BatchNormalization_Fusion NoopElimination
    NotWhereFusion Pad_Fusion PreShapeNodeElimination ReluQuantRewrite UnsqueezeElimination
"""
# These often only prepare the ground for the guilty one, so they come last.
_GENERAL = """
    QDQFinalCleanupTransformer QDQSelectorActionTransformer QDQS8ToU8Transformer Avx2WeightS8ToU8Transformer
    DoubleQDQPairsRemover QDQPropagationTransformer WeightBiasQuantization WhereDummyDq NchwcTransformer
    NhwcTransformer FuseFp16InitializerToFp32NodeTransformer TransposeOptimizer_CPUExecutionProvider
    TransposeOptimizer CommonSubexpressionElimination ConstantSharing ConstantFolding
"""

REWRITES = (*_FUSIONS.split(), *_RULES.split(), *_GENERAL.split())
