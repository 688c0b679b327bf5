package main

var versusParts []part
