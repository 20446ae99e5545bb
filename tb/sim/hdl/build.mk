# Builds a Verilated model as two translation units, hot and cold, side by side. With ccache,
# Verilator's headers are precompiled once for all designs: parsing them is half of a small build.
override OPT_GLOBAL = -O1

include Vtop.mk

PCH = $(if $(OBJCACHE),prelude.h.gch)
COMPILE = $(CXX) $(HOT) $(CXXFLAGS) $(CPPFLAGS) $(if $(filter x86_64,$(shell uname -m)),-mpopcnt)

prelude.h.gch: src/prelude.h
	$(OBJCACHE) $(COMPILE) -x c++-header -c -o $@ $<

hot.o: $(PCH)
	printf '#include "%s.cpp"\n' $(VM_FAST) > hot.cpp
	$(COMPILE) -Isrc -include prelude.h -c -o $@ hot.cpp

cold.o: $(PCH)
	echo '#pragma GCC optimize("O0")' > cold.cpp
	printf '#include "%s.cpp"\n' $(VM_SLOW) >> cold.cpp
	$(COMPILE) -Isrc -include prelude.h -c -o $@ cold.cpp

model: hot.o $(VK_GLOBAL_OBJS) cold.o $(VK_USER_OBJS)
	$(LINK) $(LDFLAGS) $^ $(LDLIBS) $(LIBS) -o sim
