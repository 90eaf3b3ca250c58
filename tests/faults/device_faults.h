/* Breaks this process's CUDA context on purpose. Only gpureduced-faulty links this. */
#ifndef GR_TESTS_FAULTS_DEVICE_FAULTS_H
#define GR_TESTS_FAULTS_DEVICE_FAULTS_H

#ifdef __cplusplus
extern "C" {
#endif

enum { GR_OCCUPY_MS = 4000 };

/* Returns once a kernel has made an illegal access. */
void gr_gpu_misaddress(void);

/* Returns once a kernel holds every multiprocessor. It leaves by itself after GR_OCCUPY_MS. */
void gr_gpu_occupy(void);

#ifdef __cplusplus
}
#endif

#endif
