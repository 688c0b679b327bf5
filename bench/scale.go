package main

var loadParts []part
