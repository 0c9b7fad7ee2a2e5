"""`compare`: a search for inputs on which two models differ.

`comparison` pairs the signatures and runs a `search` of each. That takes `feeds`, drawn from
`families` of values at several `sizes`, runs them on two `backends`, and gives a `report`.
"""
