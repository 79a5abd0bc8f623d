# A stack that we do not know. It can launch every layout.
name: generic
