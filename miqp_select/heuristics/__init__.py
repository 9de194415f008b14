"""Methods that find good subsets and prove nothing: warm starts and rivals alike."""
