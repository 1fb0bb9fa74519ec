//! k-means, ZCA, PCA, EM and linear SVMs for cfk-gpu.
