<?xml version="1.0" encoding="utf-8" ?>
<!-- The same generation as a SUMS template, to be run in this folder. -->
<job name="Z to muons" nProcesses="&jobs;">
  <command>
    python3 generate.py 20000 0.2 $JOBID.json
  </command>
  <SandBox><Package><File>file:generate.py</File></Package></SandBox>
  <stdout URL="file:./logs/$JOBID.log" />
  <stderr URL="file:./logs/$JOBID.log" />
  <output fromScratch="*.json" toURL="file:./events/" />
</job>
