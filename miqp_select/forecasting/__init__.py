"""Predictions in the response's own units, with intervals, and several periods ahead.

units       the scale on which errors are measured, and the way back to the response
future      rows for the periods after the data ends
recursion   predictions that feed on earlier ones, and how an error spreads through them
intervals   the public function
"""
