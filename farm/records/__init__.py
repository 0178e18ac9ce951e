"""The product's words as frozen types, and its errors. Imports nothing else of ours."""
