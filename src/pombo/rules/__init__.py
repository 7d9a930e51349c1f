"""The rules of delivery: state, inputs, time and randomness in; changes out. No I/O."""
