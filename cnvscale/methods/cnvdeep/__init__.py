"""CNVDeep: a multi-layer perceptron with an adaptive group lasso on its first layer, one group for each variant.

The variants are segments. The paper and the result tables call them regions.
"""
